bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_embed(controller_policy.json)
bivy_add_plugin(karpenter
  chart.cpp controller.cpp credentials.cpp events.cpp key_policy.cpp nodes.cpp plan.cpp
  plan_pool.cpp provider.cpp rollout.cpp shared.cpp)
target_link_libraries(plugin_karpenter PRIVATE bivy::aws_account bivy::aws_compute bivy::aws_eks bivy::yaml)
