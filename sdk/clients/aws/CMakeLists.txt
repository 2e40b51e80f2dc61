bivy_add_library(aws src/client.cpp src/credentials.cpp src/exchange.cpp src/login.cpp
  src/machine_credentials.cpp src/reply.cpp src/s3.cpp src/settings.cpp src/signer.cpp src/sso.cpp)
target_include_directories(bivy_aws PUBLIC include)
target_link_libraries(bivy_aws PUBLIC bivy::protocol PRIVATE OpenSSL::Crypto pugixml::pugixml)
