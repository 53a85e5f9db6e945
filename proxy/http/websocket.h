/*
 * Passes a server's WebSocket frames (RFC 6455) through the echo filter. Each message is one stream to the
 * filter, whatever fragments it comes in. A frame of up to 64 KiB stays one frame, and a longer one is cut
 * into fragments.
 */
#pragma once

#include "proxy/echo_filter.h"

/* Zeroed, it is before the first frame. */
struct websocket {
    uint64_t left;  /* of the present data frame's payload */
    uint8_t opcode; /* for the next fragment that goes out */
    bool is_final;  /* the present frame ends its message */
    bool in_message;
};

/* Consumes what it can of `bytes`. Returns false for a frame that is malformed, masked or compressed. */
bool websocket_filter(struct websocket *socket, struct reader *bytes, struct echo_filter *filter,
                      struct buffer *out);
/* The counterpart of echo_filter_release(). */
void websocket_release(struct websocket *socket, struct echo_filter *filter, struct buffer *out);
