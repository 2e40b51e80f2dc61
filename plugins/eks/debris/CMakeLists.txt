target_sources(bivy_eks PRIVATE balancers.cpp network.cpp ownership.cpp volumes.cpp)
