# The anchor, and what a handed-out mark means. Every kind in this folder and below uses it.
bivy_add_library(aws_marks anchor.cpp marks.cpp text_mark.cpp)
target_link_libraries(bivy_aws_marks PUBLIC bivy::aws_kinds)

# What the providers that hand their mark out share.
bivy_add_library(aws_marked
  balancers.cpp clusters.cpp compute.cpp debris.cpp discovery.cpp identity.cpp kinds.cpp
  network.cpp order.cpp storage.cpp)
target_link_libraries(bivy_aws_marked PUBLIC bivy::aws_account bivy::aws_marks PRIVATE bivy::eks)

add_subdirectory(services)
target_link_libraries(bivy_aws_marked PUBLIC bivy::aws_services)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(aws provider.cpp)
target_link_libraries(plugin_aws PRIVATE bivy::aws_marked)
