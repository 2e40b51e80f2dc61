/* A plugin with the one fault that its macro names. */
#include <bivy/abi.h>

#include <stddef.h>

#ifdef NAMELESS
#define bivy_plugin_init some_other_entry
#endif

static int32_t garble(bivy_call* call, bivy_bytes request, bivy_buffer* reply) {
  (void)call;
  (void)request;
  *reply = (bivy_buffer){.bytes = {"{\"name\":", 8}};
  return BIVY_OK;
}

const bivy_plugin* bivy_plugin_init(const bivy_host* host) {
  static bivy_plugin table = {BIVY_ABI_VERSION, sizeof(table), garble, garble, garble,
                              garble,           garble,        garble, garble, garble};
  (void)host;
#ifdef FUTURE
  table.version = BIVY_ABI_VERSION + 1;
#endif
#ifdef SHORT
  table.size = offsetof(bivy_plugin, destroy);
#endif
  return &table;
}
