target_sources(bivy_eks PRIVATE
  addons.cpp balancers.cpp data.cpp ebs.cpp file_systems.cpp reclaim_policies.cpp network.cpp nodes.cpp
  ownership.cpp searches.cpp vpc_extras.cpp)
target_link_libraries(bivy_eks PUBLIC bivy::aws_compute)
