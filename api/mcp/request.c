#include "api/mcp/request.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define META_PREFIX "io.modelcontextprotocol/"
/* json_put_number() takes no more. */
#define MAX_NUMBER_BYTES 63

/* The newest first. What this server uses is the same in all of them. */
static const char *const handshake_revisions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

static const struct {
    const char *name;
    enum request_kind kind;
    bool with_handshake, stateless;
} methods[] = {
    {"initialize", REQUEST_INITIALIZE, true, false},    {"ping", REQUEST_PING, true, false},
    {"server/discover", REQUEST_DISCOVER, false, true}, {"tools/list", REQUEST_LIST_TOOLS, true, true},
    {"tools/call", REQUEST_CALL_TOOL, true, true},
};

bool token_equal(const struct token *a, const struct token *b)
{
    return a->kind == b->kind && !strcmp(a->text, b->text);
}

static struct token decode_token(struct json value)
{
    struct token token = {json_is(value, JSON_NUMBER) ? JSON_NUMBER : JSON_STRING, ""};
    if (json_present(value) && !json_is(value, token.kind))
        json_fail(value, "expected a string or a number");
    const char *text = json_scalar(value);
    if (strlen(text) > (token.kind == JSON_NUMBER ? MAX_NUMBER_BYTES : TOKEN_BYTES - 1))
        json_fail(value, "it is too long");
    if (!json_present(value))
        return (struct token){JSON_NULL, ""};
    snprintf(token.text, sizeof(token.text), "%s", text);
    return token;
}

static void end_member(struct id_scanner *scanner)
{
    size_t size = scanner->member_size;
    scanner->member_size = 0;
    if (size >= sizeof(scanner->member) || !memmem(scanner->member, size, "\"id\"", 4))
        return;
    AUTO_BUFFER struct buffer object = BUFFER_INIT(KIB);
    buffer_printf(&object, "{%.*s}", (int)size, scanner->member);
    CLEANUP(json_free) struct json_document document;
    struct error ignored;
    if (!json_parse(&document, buffer_text(&object), object.size, &ignored))
        scanner->id = decode_token(json_member(json_root(&document), "id"));
    scanner->done = scanner->id.kind != JSON_NULL;
}

void id_scanner_feed(struct id_scanner *scanner, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size && !scanner->done; i++) {
        char byte = bytes[i];
        bool is_syntax = !scanner->in_string;
        bool opens = is_syntax && (byte == '{' || byte == '['),
             closes = is_syntax && (byte == '}' || byte == ']');
        if (scanner->depth == 1 && (closes || (is_syntax && byte == ',')))
            end_member(scanner);
        else if (scanner->depth && scanner->member_size < sizeof(scanner->member))
            scanner->member[scanner->member_size++] = byte;
        scanner->depth += opens;
        scanner->depth -= closes && scanner->depth;
        scanner->in_string ^= byte == '"' && !scanner->escaped;
        scanner->escaped = scanner->in_string && byte == '\\' && !scanner->escaped;
    }
}

static void refuse(struct request *request, enum rpc_error refusal)
{
    request->kind = REQUEST_REFUSED;
    request->refusal = refusal;
}

/* Refuses the request if its document has failed. */
static bool has_failed(struct request *request, enum rpc_error refusal)
{
    if (json_result(&request->document))
        refuse(request, refusal);
    return request->kind == REQUEST_REFUSED;
}

/* json_member() cannot tell a null from a member that is absent. */
static bool has_member(struct json object, const char *key)
{
    json_for_each (member, object, JSON_OBJECT)
        if (!strcmp(json_key(member), key))
            return true;
    return false;
}

static void decode_notification(struct request *request, const char *method, struct json params)
{
    if (strcmp(method, "notifications/cancelled") != 0)
        return;
    request->id = decode_token(json_member(params, "requestId"));
    if (request->id.kind != JSON_NULL)
        request->kind = REQUEST_CANCEL;
}

static void decode_era(struct request *request, struct json meta, bool may_lack_revision)
{
    struct json revision = json_member(meta, META_PREFIX "protocolVersion");
    request->is_stateless = json_present(revision);
    request->revision = json_string(revision);
    if (!request->is_stateless && !may_lack_revision)
        json_fail(json_root(&request->document),
                  "send initialize first, or give params._meta[\"" META_PREFIX "protocolVersion\"]");
    if (!request->is_stateless || json_result(&request->document))
        return;
    if (strcmp(request->revision, STATELESS_REVISION) != 0) {
        error_set(&request->error, EPROTO, "Unsupported protocol version");
        refuse(request, RPC_UNSUPPORTED_REVISION);
    } else {
        json_expect(json_require(json_member(meta, META_PREFIX "clientCapabilities")), JSON_OBJECT);
    }
}

static const char *choose_revision(const char *asked)
{
    for (size_t i = 0; i < ARRAY_SIZE(handshake_revisions); i++)
        if (!strcmp(asked, handshake_revisions[i]))
            return asked;
    return handshake_revisions[0];
}

static void decode_call(struct request *request, struct json params)
{
    struct json name = json_require(json_member(params, "name")),
                arguments = json_member(params, "arguments");
    int tool = catalog_find(json_string(name));
    if (tool < 0)
        json_fail(name, "there is no tool \"%s\"", TEXT_SHOW(json_string(name)));
    json_expect(arguments, JSON_OBJECT);
    if (has_failed(request, RPC_INVALID_PARAMS))
        return;
    request->tool = tool;
    catalog_decode(request->tool, arguments, &request->arguments);
}

static void decode_method(struct request *request, const char *method, struct json params, bool initialized)
{
    size_t index = 0;
    while (index < ARRAY_SIZE(methods) && strcmp(method, methods[index].name) != 0)
        index++;
    bool is_known = index < ARRAY_SIZE(methods);
    enum request_kind kind = is_known ? methods[index].kind : REQUEST_IGNORED;
    struct json meta = json_member(params, "_meta");
    request->progress_token = decode_token(json_member(meta, "progressToken"));
    decode_era(request, meta,
               !is_known || !methods[index].stateless || (initialized && kind != REQUEST_DISCOVER));
    if (has_failed(request, RPC_INVALID_PARAMS))
        return;
    if (!is_known || !(request->is_stateless ? methods[index].stateless : methods[index].with_handshake)) {
        error_set(&request->error, ENOSYS, "there is no method \"%s\"", TEXT_SHOW(method));
        return refuse(request, RPC_METHOD_NOT_FOUND);
    }
    request->kind = kind;
    if (kind == REQUEST_CALL_TOOL)
        return decode_call(request, params);
    if (kind == REQUEST_INITIALIZE)
        request->revision =
            choose_revision(json_string(json_require(json_member(params, "protocolVersion"))));
    if (kind == REQUEST_LIST_TOOLS && json_present(json_member(params, "cursor")))
        json_fail(json_member(params, "cursor"), "the list has only one page");
    has_failed(request, RPC_INVALID_PARAMS);
}

static bool is_blank(const char *line, size_t size)
{
    while (size && (line[size - 1] == ' ' || line[size - 1] == '\t' || line[size - 1] == '\r'))
        size--;
    return !size;
}

void request_decode(const char *line, size_t size, bool initialized, struct request *out)
{
    *out = (struct request){.kind = REQUEST_IGNORED};
    if (is_blank(line, size))
        return;
    if (json_parse(&out->document, line, size, &out->error)) {
        struct id_scanner scanner = {0};
        id_scanner_feed(&scanner, line, size);
        out->id = scanner.id;
        error_prefix(&out->error, "the message is not valid JSON");
        return refuse(out, RPC_PARSE_ERROR);
    }
    struct json message = json_require(json_root(&out->document));
    if (!json_is(message, JSON_OBJECT))
        json_fail(message, "a message must be one object; batches are not supported");
    bool has_id = has_member(message, "id");
    if (!has_member(message, "method") && (has_member(message, "result") || has_member(message, "error")))
        return;
    if (has_id)
        out->id = decode_token(json_require(json_member(message, "id")));
    struct json version = json_member(message, "jsonrpc"), params = json_member(message, "params");
    if (strcmp(json_string(version), "2.0") != 0)
        json_fail(version, "expected \"2.0\"");
    const char *method = json_string(json_require(json_member(message, "method")));
    if (has_failed(out, RPC_INVALID_REQUEST))
        return;
    if (has_id)
        decode_method(out, method, params, initialized);
    else
        decode_notification(out, method, params);
}

void request_free(struct request *request)
{
    json_free(&request->document);
}
