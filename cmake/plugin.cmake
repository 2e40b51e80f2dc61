# Used in bivy's own tree, and installed for other people's.

# bivy_add_plugin(NAME SOURCES...): the target plugin_NAME, built as NAME.so with one symbol.
# It gets the C++ SDK, unless all its sources are C.
function(bivy_add_plugin name)
  set(target plugin_${name})
  add_library(${target} MODULE ${ARGN})

  set(not_c ${ARGN})
  list(FILTER not_c EXCLUDE REGEX "\\.[ch]$")
  if(not_c)
    target_link_libraries(${target} PRIVATE bivy::sdk)
  else()
    target_link_libraries(${target} PRIVATE bivy::abi)
  endif()

  # Hidden visibility alone would still export the standard library's templates.
  target_link_options(${target} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map"
    LINKER:-z,defs LINKER:--gc-sections LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name})

  if(COMMAND bivy_adopt_plugin AND not_c)
    bivy_adopt_plugin(${target})
  endif()
endfunction()
