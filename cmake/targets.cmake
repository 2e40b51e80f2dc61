# Every target gets the same code generation flags, so that all can share one precompiled header.
add_compile_options(-fPIC -ffunction-sections -fdata-sections
                    -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers)
add_compile_definitions(BIVY_VERSION="${PROJECT_VERSION}")
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

file(CONFIGURE OUTPUT pch.cpp CONTENT "")
add_library(bivy_pch OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
target_link_libraries(bivy_pch PUBLIC Boost::json fmt::fmt tl::expected)
target_precompile_headers(bivy_pch PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <set> <string>
  <variant> <vector> <boost/describe.hpp> <boost/json/value.hpp> <boost/mp11/algorithm.hpp>
  <fmt/format.h> <tl/expected.hpp>)

function(bivy_share_pch target)
  target_precompile_headers(${target} REUSE_FROM bivy_pch)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
  set_target_properties(${target} PROPERTIES DEFINE_SYMBOL "")
endfunction()

# bivy_add_library(NAME SOURCES...): the static library bivy_NAME, also known as bivy::NAME.
function(bivy_add_library name)
  add_library(bivy_${name} STATIC ${ARGN})
  add_library(bivy::${name} ALIAS bivy_${name})
  bivy_share_pch(bivy_${name})
endfunction()

# The C header alone.
add_library(bivy_abi INTERFACE)
add_library(bivy::abi ALIAS bivy_abi)
target_include_directories(bivy_abi INTERFACE ${PROJECT_SOURCE_DIR}/sdk/protocol/include)

include(${CMAKE_CURRENT_LIST_DIR}/plugin.cmake)

# What bivy_add_plugin does besides for a C++ plugin of this tree.
function(bivy_adopt_plugin target)
  bivy_share_pch(${target})
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/bivy/plugins)
endfunction()

# bivy_embed(FILE): makes FILE a string literal, for #include "<its path in the project>.inc".
function(bivy_embed file)
  cmake_path(ABSOLUTE_PATH file NORMALIZE)
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE relative)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${relative}.inc
       CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endfunction()

# bivy_add_test(NAME SOURCES...): the GoogleTest program test_NAME.
function(bivy_add_test name)
  add_executable(test_${name} ${ARGN})
  bivy_share_pch(test_${name})
  target_link_libraries(test_${name} PRIVATE GTest::gmock_main)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(test_${name} DISCOVERY_MODE PRE_TEST)
endfunction()
