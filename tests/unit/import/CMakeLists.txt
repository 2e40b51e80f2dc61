bivy_add_test(import docs_test.cpp import_test.cpp)
target_link_libraries(test_import PRIVATE bivy::import)
target_compile_definitions(test_import PRIVATE BIVY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
