/*
 * The parts of an HTTP/1 message that requests and replies share: finding the end of a head, and taking a
 * body out of its framing. Whoever passes a message on writes its framing afresh, so that the far side reads
 * what was read here.
 */
#pragma once

#include "base/net/http1.h"

#define MESSAGE_MAX_HEAD_BYTES (64 * KIB)

/* The size of the lines up to and with the first empty one; 0 if more is needed, or -1 if they are too long.
 */
long message_measure_head(struct reader bytes);
/* Takes a field from a whole head. Returns 1, 0 at the empty line, or -1 if it is malformed. */
int message_take_field(struct reader *head, struct http1_field *out);
void message_add_field(struct buffer *out, const struct http1_field *field);
/* Appends the data, as a chunk if `chunked`. Nothing is appended for no data. */
void message_add_data(struct buffer *out, struct reader data, bool chunked);

enum body_stage {
    BODY_COUNTED,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_END,
    BODY_TRAILERS,
    BODY_UNTIL_CLOSE,
};

struct body {
    enum body_stage stage; /* once `left` has passed */
    uint64_t left;
};

enum body_step {
    BODY_NEEDS_MORE,
    BODY_DATA,
    BODY_ENDED,
    BODY_MALFORMED,
};

/* A body with no framing field is empty. */
struct body body_start(const struct http1_framing *framing);
/* Consumes from `bytes`. `*part` becomes the data or, at the end, the trailers as a whole head, or nothing.
 */
enum body_step body_next(struct body *body, struct reader *bytes, struct reader *part);
