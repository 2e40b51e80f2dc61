# Every build compiles it, so that it cannot go stale. Only the fuzz preset can link it.
add_library(fuzz_parsers OBJECT parsers.cpp)
bivy_share_pch(fuzz_parsers)
target_link_libraries(fuzz_parsers PUBLIC bivy::core bivy::aws)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_parsers -fsanitize=fuzzer)
endif()
