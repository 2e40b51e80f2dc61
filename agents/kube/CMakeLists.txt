add_subdirectory(gates)

bivy_add_library(kube_store stored_record.cpp store.cpp)
target_link_libraries(bivy_kube_store PUBLIC bivy::core bivy::kube PRIVATE ZLIB::ZLIB)

add_executable(bivy-kube
  agent.cpp
  controller/controller.cpp
  controller/credentials.cpp
  controller/election.cpp
  controller/index.cpp
  controller/kueue.cpp
  controller/launcher.cpp
  controller/neighbours.cpp
  controller/reconciler.cpp
  controller/status.cpp
  controller/resource_object.cpp
  controller/supervisor.cpp
  main.cpp
  pools/claim.cpp
  pools/declaration.cpp
  pools/members.cpp
  pools/pools.cpp
  pools/reconciler.cpp)
bivy_share_pch(bivy-kube)
target_link_libraries(bivy-kube PRIVATE bivy::gates bivy::kube_store CLI11::CLI11 Threads::Threads)
