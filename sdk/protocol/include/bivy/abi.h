/* The boundary between bivy and a provider plugin. docs/plugins.md describes the messages.
 *
 * Both tables only ever grow: a reader uses a member only if `size` shows that it is there.
 * No exception, allocator or C++ type crosses. Every function may be called from several threads
 * at once. */
#ifndef BIVY_ABI_H
#define BIVY_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises only for a change that a growing table cannot express. */
#define BIVY_ABI_VERSION 1

/* With BIVY_ERROR the reply is an Error message. */
#define BIVY_OK 0
#define BIVY_ERROR 1

#define BIVY_LOG_DEBUG 0
#define BIVY_LOG_INFO 1
#define BIVY_LOG_WARNING 2

/* Borrowed until the function it was passed to returns. Not NUL-terminated. */
typedef struct bivy_bytes {
  const char* data;
  uint64_t size;
} bivy_bytes;

/* Filled by the callee. The caller reads it, then calls `release(owner)` unless that is NULL. */
typedef struct bivy_buffer {
  bivy_bytes bytes;
  void* owner;
  void (*release)(void* owner);
} bivy_buffer;

/* One call into the plugin. Valid until that call returns. */
typedef struct bivy_call bivy_call;

/* What bivy offers. The table lives as long as the plugin stays loaded. */
typedef struct bivy_host {
  uint32_t version;
  uint32_t size;
  /* Sends an HttpRequest message and its body; `reply` is an HttpResponse or an Error. */
  int32_t (*http)(bivy_call* call, bivy_bytes request, bivy_bytes body, bivy_buffer* reply,
                  bivy_buffer* reply_body);
  void (*log)(bivy_call* call, int32_t level, bivy_bytes text);
  /* Milliseconds since the Unix epoch. */
  int64_t (*now)(bivy_call* call);
  /* Waits, but no longer than until the call is cancelled. */
  void (*pause)(bivy_call* call, int64_t milliseconds);
  /* Non-zero once the call should start nothing new and return. */
  int32_t (*cancelled)(bivy_call* call);
  /* Takes a Program message; `reply` is a ProgramResult or an Error. */
  int32_t (*run)(bivy_call* call, bivy_bytes program, bivy_buffer* reply);
  /* `reply` is the path of a private folder as a JSON string, or an Error. */
  int32_t (*workspace)(bivy_call* call, bivy_buffer* reply);
} bivy_host;

/* Takes a JSON request, fills `reply` with JSON, and returns BIVY_OK or BIVY_ERROR. */
typedef int32_t (*bivy_verb)(bivy_call* call, bivy_bytes request, bivy_buffer* reply);

/* What a plugin offers. The table lives as long as the plugin stays loaded. */
typedef struct bivy_plugin {
  uint32_t version;
  uint32_t size;
  bivy_verb describe;
  bivy_verb scope;
  bivy_verb plan;
  bivy_verb create;
  bivy_verb status;
  bivy_verb destroy;
  bivy_verb discover;
  bivy_verb retag;
  /* The rest are optional: each may be NULL, or lie past `size`. */
  bivy_verb diagnose;
  bivy_verb regions;
  bivy_verb inventory;
  bivy_verb estimate;
  bivy_verb update;
} bivy_plugin;

/* The one symbol that a plugin exports. It is called before any verb; NULL declines the host. */
__attribute__((visibility("default"))) const bivy_plugin* bivy_plugin_init(const bivy_host* host);

#ifdef __cplusplus
}
#endif

#endif
