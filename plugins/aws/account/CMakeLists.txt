# What `list`, `plan` and `run` ask about a whole account: its regions, what is alive, and prices.
bivy_add_library(aws_account inventory.cpp prices.cpp regions.cpp usage.cpp)
target_link_libraries(bivy_aws_account PUBLIC bivy::aws_kinds PRIVATE bivy::aws_checks bivy::aws_compute)
