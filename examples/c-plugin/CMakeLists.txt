cmake_minimum_required(VERSION 3.25)
project(bivy-provider-toy LANGUAGES C)

find_package(bivy REQUIRED)

bivy_add_plugin(toy toy.c)
target_link_libraries(plugin_toy PRIVATE jansson)
