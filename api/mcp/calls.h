/*
 * The tool calls that are under way, each in a thread of its own, and the stream to the client. Calls take
 * effect in the order in which they came, so that two edits of one file cannot lose one: each has its turn
 * until it returns or begins to wait for a command.
 */
#pragma once

#include "api/mcp/reply.h"
#include "base/list.h"
#include "runtime/sandbox/sandbox.h"

#define CALLS_MAX 32

struct call {
    struct request request;
    struct sandbox sandbox; /* open by the time that a tool runs */
    struct tool_result result;

    /* For calls.c alone */
    struct list link;
    bool has_had_turn;
    _Atomic bool cancelled;
    int cancellation; /* an eventfd */
    int64_t began;
    uint64_t seconds_reported;
};

/* NULL without memory. The caller decodes a request into it, and then starts or frees it. */
struct call *call_create(void);
void call_free(struct call *call);
/* Takes it over. It gets one reply, unless it is cancelled. */
void call_start(struct call *call);

/* Ignores an id that no call has. */
void calls_cancel(const struct token *id);
/* Waits until each has had its turn, and then for at most `timeout` until none is under way. */
void calls_await_all(int64_t timeout);

/* Any thread may call these two. They end the server if the client has gone. */
void client_send(const struct buffer *line);
void client_send_error(const struct token *id, enum rpc_error code, const char *message);

/* For tools */

/* Lets the next call begin. */
void call_end_turn(struct call *call);
bool call_is_cancelled(const struct call *call);
/* Waits until `fd` is readable, and reports progress meanwhile. False after `timeout`, or if it is cancelled.
 */
bool call_await(struct call *call, int fd, int64_t timeout);
/* Ends the result's text with a line in brackets. */
void call_add_note(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);
