add_subdirectory(aws)
add_subdirectory(ec2)
add_subdirectory(eks)
add_subdirectory(karpenter)
add_subdirectory(local)
add_subdirectory(openstack)

target_sources(bivy_aws_kinds PRIVATE aws/scan.cpp)
target_sources(bivy_aws_eks PRIVATE aws/eks/clusters.cpp)
