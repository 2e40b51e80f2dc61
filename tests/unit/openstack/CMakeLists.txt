bivy_add_test(openstack client_test.cpp debris_test.cpp preflight_test.cpp provider_test.cpp
  settings_test.cpp)
target_link_libraries(test_openstack PRIVATE bivy::openstack_kinds)
