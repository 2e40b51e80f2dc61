/* A third party's plugin, whose description is the file `<its own path>.json`. It has no parts. */
#define _GNU_SOURCE
#include <bivy/abi.h>

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

static char description[4096];
static size_t length;

static int32_t describe(bivy_call* call, bivy_bytes request, bivy_buffer* reply) {
  (void)call;
  (void)request;
  *reply = (bivy_buffer){.bytes = {description, length}};
  return BIVY_OK;
}

static int32_t nothing(bivy_call* call, bivy_bytes request, bivy_buffer* reply) {
  (void)call;
  (void)request;
  *reply = (bivy_buffer){.bytes = {"{}", 2}};
  return BIVY_OK;
}

const bivy_plugin* bivy_plugin_init(const bivy_host* host) {
  static const bivy_plugin table = {BIVY_ABI_VERSION, sizeof(table), describe, nothing, nothing,
                                    nothing,          nothing,       nothing,  nothing, nothing};
  (void)host;
  Dl_info self;
  if (dladdr(&table, &self) == 0) return NULL;
  char path[PATH_MAX];
  snprintf(path, sizeof(path), "%s.json", self.dli_fname);
  FILE* file = fopen(path, "re");
  if (file == NULL) return NULL;
  length = fread(description, 1, sizeof(description), file);
  fclose(file);
  return &table;
}
