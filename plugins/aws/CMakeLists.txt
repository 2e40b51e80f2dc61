# The kinds that AWS plugins share.
bivy_add_library(aws_kinds ec2.cpp iam.cpp routing.cpp session.cpp vpc.cpp)
target_link_libraries(bivy_aws_kinds PUBLIC bivy::aws bivy::sdk)
