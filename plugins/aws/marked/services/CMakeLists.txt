# The kinds of storage, messaging, databases and other services.
bivy_add_library(aws_services
  compute.cpp data.cpp databases.cpp denials.cpp messaging.cpp services.cpp stacks.cpp stores.cpp
  table.cpp zones.cpp)
target_link_libraries(bivy_aws_services PUBLIC bivy::aws_marks)
