/* Building and taking apart netlink messages. The broker uses these too, to speak to the host. */
#pragma once

#include <linux/netlink.h>

#include "base/buffer.h"

/* Appends a header and `body`. Returns where the message starts, for netlink_end() to set its length. */
size_t netlink_begin(struct buffer *out, struct nlmsghdr header, const void *body, size_t size);
void netlink_end(struct buffer *out, size_t start);

void netlink_put(struct buffer *out, uint16_t type, const void *data, size_t size);
void netlink_put_u32(struct buffer *out, uint16_t type, uint32_t number);
void netlink_put_text(struct buffer *out, uint16_t type, const char *text);
/* The attributes that are put between these two become the value of one. */
size_t netlink_begin_nested(struct buffer *out, uint16_t type);
void netlink_end_nested(struct buffer *out, size_t start);

/* Takes the next message. False at the end, or at one that is malformed. */
bool netlink_next(struct reader *messages, struct nlmsghdr *header, struct reader *body);
bool netlink_next_attribute(struct reader *attributes, uint16_t *type, struct reader *value);
/* The value of the first attribute of this type. It has `failed` if there is none. */
struct reader netlink_find(struct reader attributes, uint16_t type);
/* Zero if there is none. */
uint32_t netlink_find_u32(struct reader attributes, uint16_t type);
/* Cut to fit, and empty if there is none. */
void netlink_find_text(struct reader attributes, uint16_t type, char *text, size_t size);
