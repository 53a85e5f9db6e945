/*
 * Decodes one JSON-RPC message from an MCP client. The protocol has two eras. Up to revision 2025-11-25 a
 * client opens with `initialize`. From 2026-07-28 on there is no handshake, and each request names its
 * revision in `params._meta`. Both are served, request by request. This does no input or output.
 */
#pragma once

#include "api/mcp/catalog.h"

#define STATELESS_REVISION "2026-07-28"
#define TOKEN_BYTES 256

/* A request's id or a progress token, which goes back to the client as it came. */
struct token {
    enum json_kind kind; /* JSON_STRING, JSON_NUMBER, or JSON_NULL for none */
    char text[TOKEN_BYTES];
};

enum request_kind {
    REQUEST_IGNORED, /* a blank line, a response, or a notification that needs no action */
    REQUEST_REFUSED,
    REQUEST_CANCEL, /* of the request `id` */
    REQUEST_INITIALIZE,
    REQUEST_DISCOVER,
    REQUEST_PING,
    REQUEST_LIST_TOOLS,
    REQUEST_CALL_TOOL,
};

enum rpc_error {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_REVISION = -32022,
};

/* It points into itself, so it cannot be copied. */
struct request {
    enum request_kind kind;
    struct token id, progress_token;
    bool is_stateless;
    const char *revision; /* to answer `initialize` with, or the one that is not supported */
    enum tool tool;
    struct arguments arguments;
    enum rpc_error refusal;
    /* Why it is refused. In a call, why the arguments are: that is for the model to read, and so a result. */
    struct error error;
    struct json_document document;
};

/* `initialized` says whether the handshake has taken place. The caller frees `out`. */
void request_decode(const char *line, size_t size, bool initialized, struct request *out);
void request_free(struct request *request);

bool token_equal(const struct token *a, const struct token *b);

/*
 * Finds the "id" of a message that cannot be parsed or is too long to keep, so that the client learns which
 * request has failed instead of waiting for it. Zeroed, it is at the start of a message.
 */
struct id_scanner {
    size_t depth;
    bool in_string, escaped, done;
    char member[2 * TOKEN_BYTES]; /* the text of the present member of the outermost object */
    size_t member_size;
    struct token id;
};

void id_scanner_feed(struct id_scanner *scanner, const char *bytes, size_t size);
