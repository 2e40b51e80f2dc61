bivy_add_library(cli
  amounts.cpp
  app.cpp
  arguments.cpp
  command_line.cpp
  commands/amend.cpp
  commands/claim.cpp
  commands/convert.cpp
  commands/create.cpp
  commands/destroy.cpp
  commands/destroy_by_marks.cpp
  commands/doctor.cpp
  commands/eksctl.cpp
  commands/exec.cpp
  commands/init.cpp
  commands/kubeconfig.cpp
  commands/list.cpp
  commands/plan.cpp
  commands/plugins.cpp
  commands/pools.cpp
  commands/resume.cpp
  commands/run.cpp
  commands/run_report.cpp
  commands/sdk.cpp
  commands/search.cpp
  commands/shell.cpp
  commands/state.cpp
  commands/status.cpp
  commands/sweep.cpp
  commands/timeline.cpp
  commands/token.cpp
  commands/verify.cpp
  console.cpp
  eksctl_flags.cpp
  guardian.cpp
  kubeconfig_file.cpp
  local_backend.cpp
  local_pools.cpp
  process_tree.cpp
  program.cpp
  reference.cpp
  report.cpp
  signals.cpp
  timeline/picture.cpp
  timeline/timeline.cpp
  timeline/trace.cpp)
target_link_libraries(bivy_cli
  PUBLIC bivy::core
  PRIVATE bivy::bucket bivy::import bivy::verify bivy::aws CLI11::CLI11 CURL::libcurl pugixml::pugixml)

add_executable(bivy main.cpp)
bivy_share_pch(bivy)
target_link_libraries(bivy PRIVATE bivy::cli)

# Writes NAME.inc, with a pair of a name and a text for each file of FOLDER that follows.
function(embed_pairs name folder suffix)
  set(entries)
  foreach(file IN LISTS ARGN)
    bivy_embed(${PROJECT_SOURCE_DIR}/${folder}/${file}${suffix})
    string(APPEND entries "{\"${file}\",\n#include \"${folder}/${file}${suffix}.inc\"\n},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/agents/cli/${name}.inc CONTENT "@entries@" @ONLY)
endfunction()

# The files that `bivy sdk new` and `bivy init` write.
embed_pairs(template sdk/template ""
  .gitignore CMakeLists.txt manifest.yaml provider.cpp provider_test.cpp README.md toy_cloud.py)
embed_pairs(starters agents/cli/starters .yaml
  aws ec2 eks exec karpenter kubernetes local openstack pool terraform)
