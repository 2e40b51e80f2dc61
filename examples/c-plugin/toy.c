/* A provider in plain C, on the ABI header and Jansson alone. It makes one network in the toy
 * cloud that `bivy sdk new` writes. See README.md. */

#include <bivy/abi.h>

#include <jansson.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const bivy_host* services;

/* One call from bivy. A function that returns NULL has set `error`. */
struct context {
  bivy_call* call;
  json_t* request;
  json_t* error;
};

static json_t* fail(struct context* context, const char* error_class, int refused,
                    const char* message) {
  context->error =
      json_pack("{s:s, s:b, s:s?}", "class", error_class, "refused", refused, "message", message);
  return NULL;
}

/* A member's text, or "" if there is none. */
static const char* text(const json_t* object, const char* key) {
  const char* value = json_string_value(json_object_get(object, key));
  return value == NULL ? "" : value;
}

static int same(const json_t* one, const json_t* other, const char* key) {
  return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static bivy_bytes borrow(const char* string) {
  return (bivy_bytes){string, string == NULL ? 0 : strlen(string)};
}

/* Reads a buffer of the host's, and gives it back. */
static json_t* take(bivy_buffer buffer) {
  json_t* value = json_loadb(buffer.bytes.data, buffer.bytes.size, JSON_DECODE_ANY, NULL);
  if (buffer.release != NULL) buffer.release(buffer.owner);
  return value;
}

/* The cloud's reply. A 404 for a path with an id gives JSON's null. Takes `body`, if any. */
static json_t* send_request(struct context* context, const char* method, const char* collection,
                            const char* id, const char* suffix, json_t* body) {
  json_auto_t* owned_body = body;
  const char* base = getenv("TOY_URL");
  if (base == NULL) return fail(context, "Invalid", 1, "set TOY_URL to the cloud's address");

  json_auto_t* request = json_pack("{s:s, s:s+++, s:b}", "method", method, "url", base, collection,
                                   id, suffix, "mutating", strcmp(method, "GET") != 0);
  char* request_text = json_dumps(request, JSON_COMPACT);
  char* body_text = json_dumps(owned_body, JSON_COMPACT);
  bivy_buffer head = {0};
  bivy_buffer content = {0};
  const int32_t outcome =
      services->http(context->call, borrow(request_text), borrow(body_text), &head, &content);
  free(request_text);
  free(body_text);

  json_auto_t* response = take(head);
  json_auto_t* reply = take(content);
  if (outcome != BIVY_OK) {
    context->error = json_incref(response);
    return NULL;
  }
  const int status = (int)json_integer_value(json_object_get(response, "status"));
  if (status / 100 == 2 && reply != NULL) return json_incref(reply);
  if (status == 404 && id[0] != '\0') return json_null();

  char message[64];
  snprintf(message, sizeof(message), "the cloud answered %d to a %s", status, method);
  if (status == 401 || status == 403) return fail(context, "Denied", 1, message);
  if (status == 409) return fail(context, "InUse", 1, message);
  if (status == 429) return fail(context, "Throttled", 1, message);
  if (status / 100 == 4) return fail(context, "Invalid", 1, message);
  return fail(context, "Transient", 0, message);
}

static json_t* list_networks(struct context* context) {
  json_auto_t* networks = send_request(context, "GET", "/networks/", "", "", NULL);
  if (networks == NULL || json_is_array(networks)) return json_incref(networks);
  return fail(context, "Transient", 1, "the listing is not a list");
}

static json_t* observed(const json_t* network) {
  const char* state = json_is_true(json_object_get(network, "ready")) ? "Ready" : "Pending";
  return json_pack("{s:s, s:s}", "state", state, "id", text(network, "id"));
}

static json_t* describe(struct context* context) {
  (void)context;
  return json_loads(
      "{\"name\": \"toy\", \"version\": \"1.0\", \"summary\": \"A network in the toy cloud\","
      " \"configSchema\": {\"type\": \"object\", \"additionalProperties\": false},"
      " \"outputsSchema\": {\"properties\": {\"networkId\": {\"type\": \"string\"}}},"
      " \"settle\": \"100ms\", \"kinds\": [{\"name\": \"network\", \"retaggable\": true}]}",
      0, NULL);
}

static json_t* scope(struct context* context) {
  json_t* identity = send_request(context, "GET", "/whoami", "", "", NULL);
  return identity == NULL ? NULL : json_pack("{s:o}", "identity", identity);
}

static json_t* plan(struct context* context) {
  (void)context;
  return json_loads(
      "{\"parts\": [{\"key\": \"network\", \"kind\": \"network\"}],"
      " \"outputs\": {\"networkId\": {\"$part\": \"network\", \"$output\": \"id\"}}}",
      0, NULL);
}

static json_t* create(struct context* context) {
  json_t* body = json_pack("{s:O}", "mark", json_object_get(context->request, "mark"));
  json_auto_t* network = send_request(context, "POST", "/networks/", "", "", body);
  return network == NULL ? NULL : observed(network);
}

static json_t* status(struct context* context) {
  json_auto_t* networks = list_networks(context);
  if (networks == NULL) return NULL;
  const json_t* wanted = json_object_get(context->request, "mark");
  for (size_t i = 0; i < json_array_size(networks); ++i) {
    const json_t* network = json_array_get(networks, i);
    const json_t* mark = json_object_get(network, "mark");
    if (text(context->request, "id")[0] != '\0' && !same(network, context->request, "id")) continue;
    if (same(mark, wanted, "uid") && same(mark, wanted, "part") && same(mark, wanted, "attempt")) {
      return observed(network);
    }
  }
  return json_pack("{s:s}", "state", "Absent");
}

static json_t* destroy(struct context* context) {
  const char* id = text(context->request, "id");
  json_auto_t* reply = send_request(context, "DELETE", "/networks/", id, "", NULL);
  if (reply == NULL) return NULL;
  return json_pack("{s:s, s:b}", "state", "Absent", "acknowledged", !json_is_null(reply));
}

static json_t* discover(struct context* context) {
  json_auto_t* networks = list_networks(context);
  if (networks == NULL) return NULL;
  json_t* found = json_array();
  for (size_t i = 0; i < json_array_size(networks); ++i) {
    const json_t* network = json_array_get(networks, i);
    json_t* mark = json_object_get(network, "mark");
    if (strcmp(text(mark, "provider"), "toy") != 0) continue;
    if (text(context->request, "uid")[0] != '\0' && !same(mark, context->request, "uid")) continue;
    json_array_append_new(found, json_pack("{s:s, s:s, s:O}", "kind", "network", "id",
                                           text(network, "id"), "mark", mark));
  }
  return json_pack("{s:o}", "found", found);
}

static json_t* retag(struct context* context) {
  json_t* mark = json_incref(json_object_get(context->request, "mark"));
  const char* id = text(context->request, "id");
  json_auto_t* reply = send_request(context, "PUT", "/networks/", id, "/mark", mark);
  return reply == NULL ? NULL : json_pack("{s:b}", "absent", json_is_null(reply));
}

/* The reply is ours to free, so it goes out with the function that does. */
static int32_t serve(json_t* (*verb)(struct context*), bivy_call* call, bivy_bytes request,
                     bivy_buffer* reply) {
  struct context context = {call, json_loadb(request.data, request.size, 0, NULL), NULL};
  json_auto_t* result = verb(&context);
  char* reply_text = json_dumps(result == NULL ? context.error : result, JSON_COMPACT);
  *reply = (bivy_buffer){borrow(reply_text), reply_text, free};
  json_decref(context.request);
  json_decref(context.error);
  return result == NULL ? BIVY_ERROR : BIVY_OK;
}

#define VERB(name)                                                                       \
  static int32_t serve_##name(bivy_call* call, bivy_bytes request, bivy_buffer* reply) { \
    return serve(name, call, request, reply);                                            \
  }
VERB(describe)
VERB(scope)
VERB(plan)
VERB(create)
VERB(status)
VERB(destroy)
VERB(discover)
VERB(retag)

const bivy_plugin* bivy_plugin_init(const bivy_host* host) {
  static const bivy_plugin table = {.version = BIVY_ABI_VERSION,
                                    .size = sizeof(bivy_plugin),
                                    .describe = serve_describe,
                                    .scope = serve_scope,
                                    .plan = serve_plan,
                                    .create = serve_create,
                                    .status = serve_status,
                                    .destroy = serve_destroy,
                                    .discover = serve_discover,
                                    .retag = serve_retag};
  if (host->version != BIVY_ABI_VERSION || host->size < sizeof(bivy_host)) return NULL;
  services = host;
  return &table;
}
