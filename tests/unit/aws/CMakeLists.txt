bivy_add_test(aws client_test.cpp credentials_test.cpp s3_test.cpp services_test.cpp xml_test.cpp)
target_link_libraries(test_aws PRIVATE bivy::aws bivy::aws_services OpenSSL::Crypto)
