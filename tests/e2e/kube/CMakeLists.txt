add_executable(kube_stage stage.cpp)
bivy_share_pch(kube_stage)
target_link_libraries(kube_stage PRIVATE bivy::core bivy::gates)
set_target_properties(kube_stage PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
