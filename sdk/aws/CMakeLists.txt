bivy_add_library(aws src/client.cpp src/reply.cpp src/settings.cpp src/signer.cpp)
target_include_directories(bivy_aws PUBLIC include)
target_link_libraries(bivy_aws PUBLIC bivy::protocol PRIVATE OpenSSL::Crypto pugixml::pugixml)
