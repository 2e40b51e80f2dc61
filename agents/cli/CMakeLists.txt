bivy_add_library(cli
  app.cpp
  arguments.cpp
  commands/amend.cpp
  commands/claim.cpp
  commands/convert.cpp
  commands/create.cpp
  commands/destroy.cpp
  commands/doctor.cpp
  commands/exec.cpp
  commands/kubeconfig.cpp
  commands/plan.cpp
  commands/plugins.cpp
  commands/pools.cpp
  commands/resume.cpp
  commands/run.cpp
  commands/sdk.cpp
  commands/shell.cpp
  commands/state.cpp
  commands/status.cpp
  commands/sweep.cpp
  commands/token.cpp
  commands/verify.cpp
  console.cpp
  guardian.cpp
  local_backend.cpp
  local_pools.cpp
  process_tree.cpp
  program.cpp
  reference.cpp
  report.cpp
  signals.cpp)
target_link_libraries(bivy_cli
  PUBLIC bivy::core
  PRIVATE bivy::bucket bivy::import bivy::verify bivy::aws CLI11::CLI11)

add_executable(bivy main.cpp)
bivy_share_pch(bivy)
target_link_libraries(bivy PRIVATE bivy::cli)

# Embed the files that `bivy sdk new` writes, as pairs of a name and a text.
set(entries)
foreach(file .gitignore CMakeLists.txt manifest.yaml provider.cpp provider_test.cpp README.md toy_cloud.py)
  bivy_embed(../../sdk/template/${file})
  string(APPEND entries "{\"${file}\",\n#include \"sdk/template/${file}.inc\"\n},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/agents/cli/template.inc CONTENT "@entries@" @ONLY)
