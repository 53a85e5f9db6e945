/* The control messages (ancillary data) of sendmsg and recvmsg. */
#pragma once

#include "base/buffer.h"

/* Appends as much of one as the buffer's limit has room for. Returns whether that was all. */
bool control_append(struct buffer *out, int level, int type, const void *data, size_t size);

struct control_item {
    int level, type;
    struct reader data;
};

/* Takes the next control message. Returns 1, 0 at the end, or -EINVAL. */
int control_next(struct reader *control, struct control_item *out);
