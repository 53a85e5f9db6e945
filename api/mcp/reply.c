#include "api/mcp/reply.h"

#include <stdio.h>

/* For how long a client may keep what does not change while the server runs. */
#define CACHE_MILLISECONDS 3600000

static const char *const stateless_revisions[] = {STATELESS_REVISION};

static void put_token(struct json_writer *writer, const char *key, const struct token *token)
{
    if (token->kind == JSON_NUMBER)
        json_put_number(writer, key, "%s", token->text);
    else if (token->kind == JSON_STRING)
        json_put_string(writer, key, token->text);
}

/* Leaves the object `member` open. */
static struct json_writer begin(struct buffer *out, const struct token *id, const char *member)
{
    struct json_writer writer = json_writer_start(out, false);
    json_open_object(&writer, NULL);
    json_put_string(&writer, "jsonrpc", "2.0");
    if (id)
        put_token(&writer, "id", id);
    else
        json_put_string(&writer, "method", "notifications/progress");
    json_open_object(&writer, member);
    return writer;
}

static void end(struct json_writer *writer)
{
    json_close_object(writer);
    json_close_object(writer);
    writer->out->failed |= json_writer_finish(writer) != 0;
}

static void put_identity(struct json_writer *writer, const char *key)
{
    json_open_object(writer, key);
    json_put_string(writer, "name", "csbx");
    json_put_string(writer, "version", CSBX_VERSION);
    json_close_object(writer);
}

static struct json_writer begin_result(struct buffer *out, const struct request *request)
{
    struct json_writer writer = begin(out, &request->id, "result");
    if (request->is_stateless) {
        json_put_string(&writer, "resultType", "complete");
        json_open_object(&writer, "_meta");
        put_identity(&writer, "io.modelcontextprotocol/serverInfo");
        json_close_object(&writer);
    }
    return writer;
}

void reply_error(struct buffer *out, const struct token *id, enum rpc_error code, const char *message,
                 const char *revision)
{
    struct json_writer writer = begin(out, id, "error");
    json_put_signed(&writer, "code", code);
    json_put_string(&writer, "message", message);
    if (code == RPC_UNSUPPORTED_REVISION) {
        char requested[TOKEN_BYTES];
        snprintf(requested, sizeof(requested), "%s", revision);
        json_open_object(&writer, "data");
        json_put_strings(&writer, "supported", stateless_revisions, ARRAY_SIZE(stateless_revisions));
        json_put_string(&writer, "requested", requested);
        json_close_object(&writer);
    }
    end(&writer);
}

void reply_plainly(struct buffer *out, const struct request *request, const char *instructions)
{
    enum request_kind kind = request->kind;
    if (kind == REQUEST_REFUSED)
        return reply_error(out, &request->id, request->refusal, request->error.text, request->revision);
    struct json_writer writer = begin_result(out, request);
    if (kind == REQUEST_INITIALIZE) {
        json_put_string(&writer, "protocolVersion", request->revision);
        put_identity(&writer, "serverInfo");
    } else if (kind == REQUEST_DISCOVER) {
        json_put_strings(&writer, "supportedVersions", stateless_revisions, ARRAY_SIZE(stateless_revisions));
    } else if (kind == REQUEST_LIST_TOOLS) {
        catalog_describe(&writer);
    }
    if (kind == REQUEST_INITIALIZE || kind == REQUEST_DISCOVER) {
        json_open_object(&writer, "capabilities");
        json_open_object(&writer, "tools");
        json_close_object(&writer);
        json_close_object(&writer);
        json_put_string(&writer, "instructions", instructions);
    }
    if (request->is_stateless) {
        /* The instructions depend on the options, which the next server may have otherwise. */
        json_put_unsigned(&writer, "ttlMs", kind == REQUEST_DISCOVER ? 0 : CACHE_MILLISECONDS);
        json_put_string(&writer, "cacheScope", "private");
    }
    end(&writer);
}

void reply_tool_result(struct buffer *out, const struct request *request, const struct tool_result *result)
{
    struct json_writer writer = begin_result(out, request);
    json_open_array(&writer, "content");
    json_open_object(&writer, NULL);
    json_put_string(&writer, "type", result->image_type ? "image" : "text");
    if (result->image_type)
        json_put_string(&writer, "mimeType", result->image_type);
    json_put_string(&writer, result->image_type ? "data" : "text", buffer_text(&result->text));
    json_close_object(&writer);
    json_close_array(&writer);
    json_put_boolean(&writer, "isError", result->is_error);
    end(&writer);
    out->failed |= result->text.failed;
}

void reply_progress(struct buffer *out, const struct request *request, uint64_t progress, const char *message)
{
    struct json_writer writer = begin(out, NULL, "params");
    put_token(&writer, "progressToken", &request->progress_token);
    json_put_unsigned(&writer, "progress", progress);
    json_put_string(&writer, "message", message);
    end(&writer);
}
