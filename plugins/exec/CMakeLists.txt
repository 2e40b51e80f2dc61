bivy_embed(config.schema.json)
bivy_embed(outputs.schema.json)
bivy_add_plugin(exec provider.cpp)
