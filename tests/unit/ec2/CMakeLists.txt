bivy_add_test(ec2 ec2_test.cpp)
target_link_libraries(test_ec2 PRIVATE bivy::ec2)
