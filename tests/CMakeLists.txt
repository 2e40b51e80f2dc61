find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

add_subdirectory(unit/aws)
add_subdirectory(unit/core)
add_subdirectory(unit/eks)
add_subdirectory(unit/local)
