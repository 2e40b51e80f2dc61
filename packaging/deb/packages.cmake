# One Debian package for each component of cmake/install.cmake. ./dev package makes them.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL bivy server dev)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The bivy authors <bivy@example.invalid>" CACHE STRING
    "The maintainer of the Debian packages")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "short-lived cloud test environments that leave nothing behind")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(same_bivy "bivy (= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_BIVY_PACKAGE_NAME bivy)
set(CPACK_DEBIAN_BIVY_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_BIVY_DESCRIPTION "\
bivy creates test environments from manifests, and finds and removes all that
it made, even after a crash or the loss of its state. This package has the
command line, with its client for bivyd, and the providers.")

set(CPACK_DEBIAN_SERVER_PACKAGE_NAME bivy-server)
set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS
    "${same_bivy}, init-system-helpers, systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA
    ${CMAKE_CURRENT_LIST_DIR}/postinst ${CMAKE_CURRENT_LIST_DIR}/prerm ${CMAKE_CURRENT_LIST_DIR}/postrm)
set(CPACK_DEBIAN_SERVER_DESCRIPTION "\
This package has bivyd, which offers bivy over gRPC, with its systemd unit and
protocol files; and bivy-kube, the controller and pod agent for Kubernetes.")

set(CPACK_DEBIAN_DEV_PACKAGE_NAME libbivy-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(boost ${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR})
# All that bivy-config.cmake looks for.
string(JOIN ", " CPACK_DEBIAN_DEV_PACKAGE_DEPENDS
       ${same_bivy} libboost${boost}-dev libboost-json${boost}-dev
       libcurl4-openssl-dev libexpected-dev libfmt-dev libpugixml-dev
       libssl-dev libyaml-dev pkgconf)
# What a project from `bivy sdk new` uses besides.
set(CPACK_DEBIAN_DEV_PACKAGE_RECOMMENDS
    "cmake (>= 3.25), g++ | c++-compiler, libgtest-dev, make | ninja-build, python3")
set(CPACK_DEBIAN_DEV_DESCRIPTION "\
This package has what it takes to write a provider: the C header, the C++ API,
clients for AWS, OpenStack and Kubernetes, the conformance fixture for
GoogleTest, and the CMake package.")

include(CPack)
