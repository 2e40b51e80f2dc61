# The kinds that AWS plugins share.
bivy_add_library(aws_kinds
  ec2.cpp iam.cpp launch.cpp origin_tags.cpp permissions.cpp routing.cpp scan.cpp session.cpp
  sharing.cpp update.cpp user_data.cpp vpc.cpp)
target_link_libraries(bivy_aws_kinds PUBLIC bivy::aws bivy::sdk)

bivy_add_library(aws_compute compute.cpp node_access.cpp)
target_link_libraries(bivy_aws_compute PUBLIC bivy::aws_kinds)

bivy_add_library(aws_checks checks.cpp limits.cpp offerings.cpp quotas.cpp)
target_link_libraries(bivy_aws_checks PUBLIC bivy::aws_kinds)

bivy_add_library(aws_eks
  eks/access.cpp eks/api.cpp eks/builder.cpp eks/clusters.cpp eks/members.cpp eks/objects.cpp
  eks/updates.cpp)
target_link_libraries(bivy_aws_eks PUBLIC bivy::aws_kinds bivy::kubernetes_common)

add_subdirectory(account)
add_subdirectory(marked)
