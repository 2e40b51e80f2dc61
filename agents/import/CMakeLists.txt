bivy_add_library(import
  eksctl_access.cpp
  eksctl_addons.cpp
  eksctl_boot.cpp
  eksctl_cluster.cpp
  eksctl_instances.cpp
  eksctl_network.cpp
  eksctl_nodes.cpp
  eksctl_roles.cpp
  envsubst.cpp
  field.cpp
  import.cpp
  target.cpp
  testsys.cpp)
target_link_libraries(bivy_import PUBLIC bivy::core)
