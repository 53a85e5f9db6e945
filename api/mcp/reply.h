/*
 * Encodes the server's messages. Each function appends one whole line to `out`, or leaves it failed. This
 * does no input or output.
 */
#pragma once

#include "api/mcp/request.h"

/* Clients drop the connection at a line of 10 MiB. */
#define REPLY_MAX_BYTES (9 * MIB)

/* What a tool returns. */
struct tool_result {
    struct buffer text;     /* may hold any bytes but NUL; of an image, its base64 */
    const char *image_type; /* a media type, or NULL for text */
    bool is_error;
};

/* `id` may be none. `revision` is for RPC_UNSUPPORTED_REVISION. */
void reply_error(struct buffer *out, const struct token *id, enum rpc_error code, const char *message,
                 const char *revision);
/* Answers any request but a call or a cancellation. `instructions` tell the model about the sandbox. */
void reply_plainly(struct buffer *out, const struct request *request, const char *instructions);
void reply_tool_result(struct buffer *out, const struct request *request, const struct tool_result *result);
void reply_progress(struct buffer *out, const struct request *request, uint64_t progress,
                    const char *message);
