bivy_add_test(ec2 ec2_test.cpp members_test.cpp)
target_link_libraries(test_ec2 PRIVATE bivy::aws_eks bivy::ec2)
