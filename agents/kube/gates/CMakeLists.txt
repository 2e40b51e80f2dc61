bivy_add_library(gates ../api.cpp capacity.cpp consumers.cpp demand.cpp gates.cpp objects.cpp tests.cpp)
target_link_libraries(bivy_gates PUBLIC bivy::kube PRIVATE Threads::Threads)
