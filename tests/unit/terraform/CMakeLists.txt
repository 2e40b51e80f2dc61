bivy_add_test(terraform late_tags_test.cpp review_test.cpp state_test.cpp)
target_link_libraries(test_terraform PRIVATE bivy::terraform_review)
