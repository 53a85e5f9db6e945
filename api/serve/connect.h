/*
 * The Connect protocol (connectrpc.com/docs/protocol) with JSON messages, as envd speaks it. A unary call is
 * a plain POST, answered by request_reply_json(). In a stream each message has an envelope: a byte of flags
 * and its length in four more. The last one says whether the call succeeded, and the HTTP status is always
 * 200.
 */
#pragma once

#include "api/serve/request.h"

#define CONNECT_STREAM_TYPE "application/connect+json"
#define CONNECT_END_STREAM 2

/* A message that is being appended to a stream. It is one JSON object. */
struct connect_message {
    struct buffer *out;
    size_t start;
    struct json_writer writer;
};

/* Returns the writer for the object's members. A failure shows in `out->failed`. */
struct json_writer *connect_open_message(struct connect_message *message, struct buffer *out);
void connect_close_message(struct connect_message *message, uint8_t flags);

/*
 * Replies with a stream. `produce` must not block: it appends the messages that are ready, and returns 0,
 * STREAM_END, or -errno with `request->error`, which ends the stream with that error. While it has nothing,
 * it is called again when `source` is readable. The stream also ends at the client's deadline, and when the
 * client goes. Whenever the client's interval passes in silence, it gets the JSON text `keepalive`.
 */
int connect_reply_stream(struct request *request, int source, stream_filler *produce, const char *keepalive);

/* How long the client gives the call, or 0 for ever. */
int64_t connect_timeout(const struct request *request);

/* Replies to a unary call with an empty message. */
int connect_reply_empty(struct request *request);
