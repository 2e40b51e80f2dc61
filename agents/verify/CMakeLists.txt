bivy_add_library(verify checks.cpp fault_injector.cpp junit.cpp suite.cpp test_resource.cpp)
target_link_libraries(bivy_verify PUBLIC bivy::core PRIVATE pugixml::pugixml)

# The library is shared, so that the core and its libraries stay out of the SDK.
# It exports one function.
add_library(bivy_conformance SHARED conformance.cpp)
add_library(bivy::conformance ALIAS bivy_conformance)
bivy_share_pch(bivy_conformance)
target_include_directories(bivy_conformance PUBLIC include)
target_link_libraries(bivy_conformance PUBLIC bivy::protocol PRIVATE bivy::verify)
target_link_options(bivy_conformance PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs)
set_target_properties(bivy_conformance PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
