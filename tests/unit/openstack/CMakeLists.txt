bivy_add_test(openstack client_test.cpp provider_test.cpp)
target_link_libraries(test_openstack PRIVATE bivy::openstack_kinds)
