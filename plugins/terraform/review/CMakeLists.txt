# Reads plans and states. It runs no program.
bivy_add_library(terraform_review
  check_adoption.cpp check_deletion.cpp check_tags.cpp configuration.cpp coverage.cpp
  expressions.cpp hcl.cpp late_tags.cpp names.cpp object.cpp provider_block.cpp review.cpp
  state.cpp types.cpp)
target_link_libraries(bivy_terraform_review PUBLIC bivy::aws_kinds PRIVATE bivy::aws_services)
