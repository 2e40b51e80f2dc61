bivy_add_library(openstack
  src/client.cpp src/login.cpp src/reply.cpp src/settings.cpp src/sources.cpp)
target_include_directories(bivy_openstack PUBLIC include)
target_link_libraries(bivy_openstack PUBLIC bivy::protocol PRIVATE bivy::yaml)
