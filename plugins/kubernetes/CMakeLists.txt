# Marked objects and helm, which the karpenter and eks providers use too.
bivy_add_library(kubernetes_common common/helm.cpp common/objects.cpp)
target_link_libraries(bivy_kubernetes_common PUBLIC bivy::kube bivy::sdk)

bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(kubernetes
  connection.cpp discovery.cpp helm.cpp history.cpp login.cpp manifests.cpp marks.cpp object.cpp
  plan.cpp provider.cpp release.cpp removal.cpp session.cpp)
target_link_libraries(plugin_kubernetes PRIVATE
  bivy::kubernetes_common bivy::yaml PkgConfig::yaml ZLIB::ZLIB)
