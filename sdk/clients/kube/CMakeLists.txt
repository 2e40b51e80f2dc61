bivy_add_library(kube src/client.cpp src/cluster.cpp src/object.cpp src/reflector.cpp)
target_include_directories(bivy_kube PUBLIC include)
target_link_libraries(bivy_kube PUBLIC bivy::protocol PRIVATE bivy::yaml)
