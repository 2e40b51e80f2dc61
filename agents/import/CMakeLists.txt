bivy_add_library(import import.cpp)
target_link_libraries(bivy_import PUBLIC bivy::core)
