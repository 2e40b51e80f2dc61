# cmake --install, in three components: bivy, server and dev. The folders under the prefix are
# fixed, since the programs find the plugins, and the plugins the supervisor, by relative paths.
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)

# bivy: the program, its plugins and its manual.

install(TARGETS bivy DESTINATION bin COMPONENT bivy)
install(TARGETS bivy-supervisor DESTINATION libexec/bivy COMPONENT bivy)
if(TARGET bivy-client)
  install(TARGETS bivy-client DESTINATION libexec/bivy COMPONENT bivy)
endif()
add_custom_target(plugins)
get_directory_property(folders DIRECTORY plugins SUBDIRECTORIES)
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME name)
  if(TARGET plugin_${name})
    add_dependencies(plugins plugin_${name})
    install(TARGETS plugin_${name} DESTINATION lib/bivy/plugins COMPONENT bivy)
  endif()
endforeach()

add_custom_command(OUTPUT man/bivy.1.gz DEPENDS bivy
  COMMAND ${CMAKE_COMMAND} -E make_directory man
  COMMAND bivy manual > man/bivy.1
  COMMAND gzip -9nf man/bivy.1)
add_custom_command(OUTPUT man/bivyd.8.gz DEPENDS ${packaging}/man/bivyd.8
  COMMAND ${CMAKE_COMMAND} -E make_directory man
  COMMAND gzip -9nc ${packaging}/man/bivyd.8 > man/bivyd.8.gz)
add_custom_target(manual ALL DEPENDS man/bivy.1.gz man/bivyd.8.gz)

install(FILES ${PROJECT_BINARY_DIR}/man/bivy.1.gz DESTINATION share/man/man1 COMPONENT bivy)
install(FILES ${packaging}/completions/bivy.bash RENAME bivy
        DESTINATION share/bash-completion/completions COMPONENT bivy)
install(FILES ${packaging}/completions/bivy.fish
        DESTINATION share/fish/vendor_completions.d COMPONENT bivy)
set(BIVY_ZSH_DIR share/zsh/vendor-completions CACHE STRING "Where zsh's completions go")
install(FILES ${packaging}/completions/bivy.zsh RENAME _bivy
        DESTINATION ${BIVY_ZSH_DIR} COMPONENT bivy)
install(FILES schemas/manifest.schema.json DESTINATION share/bivy COMPONENT bivy)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE NOTICE DESTINATION share/doc/bivy COMPONENT bivy)
install(DIRECTORY docs examples DESTINATION share/doc/bivy COMPONENT bivy)
install(FILES ${packaging}/deb/copyright DESTINATION share/doc/bivy COMPONENT bivy)

# server: bivyd, and the controller and pod agent for Kubernetes.

foreach(program bivyd bivy-kube)
  if(TARGET ${program})
    install(TARGETS ${program} DESTINATION bin COMPONENT server)
  endif()
endforeach()
install(FILES ${PROJECT_BINARY_DIR}/man/bivyd.8.gz DESTINATION share/man/man8 COMPONENT server)
install(FILES ${packaging}/systemd/bivyd.service DESTINATION lib/systemd/system COMPONENT server)
install(FILES ${packaging}/systemd/bivyd.sysusers RENAME bivyd.conf
        DESTINATION lib/sysusers.d COMPONENT server)
install(DIRECTORY schemas/proto DESTINATION share/bivy COMPONENT server OPTIONAL)
install(FILES ${packaging}/deb/copyright DESTINATION share/doc/bivy-server COMPONENT server)

# dev: the SDK.

# Exports bivy::NAME with its public headers, and whatever of ours it links.
function(bivy_export_library name)
  set(target bivy_${name})
  if(NOT TARGET ${target})
    return()
  endif()
  get_property(exported TARGET ${target} PROPERTY EXPORT_NAME SET)
  if(exported)
    return()
  endif()

  get_property(folders TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder IN LISTS folders)
    install(DIRECTORY ${folder}/bivy DESTINATION include COMPONENT dev)
  endforeach()
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${folders}>")
  if(NOT name STREQUAL "abi")
    target_compile_features(${target} INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
  endif()
  install(TARGETS ${target} EXPORT bivy
          DESTINATION lib/bivy/sdk COMPONENT dev INCLUDES DESTINATION include)

  get_property(links TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
  string(REGEX MATCHALL "bivy::[a-z0-9_]+" ours "${links}")
  list(TRANSFORM ours REPLACE "bivy::" "")
  foreach(library IN LISTS ours)
    bivy_export_library(${library})
  endforeach()
endfunction()

foreach(library abi sdk aws openstack kube yaml conformance)
  bivy_export_library(${library})
endforeach()

set(config lib/cmake/bivy)
configure_package_config_file(cmake/bivy-config.cmake.in cmake/bivy-config.cmake
  INSTALL_DESTINATION ${config} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(cmake/bivy-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT bivy FILE bivy-targets.cmake NAMESPACE bivy:: DESTINATION ${config} COMPONENT dev)
install(FILES cmake/plugin.cmake cmake/plugin.map ${PROJECT_BINARY_DIR}/cmake/bivy-config.cmake
              ${PROJECT_BINARY_DIR}/cmake/bivy-config-version.cmake
        DESTINATION ${config} COMPONENT dev)
install(FILES ${packaging}/deb/copyright DESTINATION share/doc/libbivy-dev COMPONENT dev)

include(${packaging}/deb/packages.cmake)
