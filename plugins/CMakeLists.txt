add_subdirectory(aws)
add_subdirectory(eks)
add_subdirectory(local)
