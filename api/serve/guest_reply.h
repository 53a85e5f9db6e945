/* The head of a guest's HTTP reply. The guest is hostile, so only what this accepts is passed on, framed
 * anew. */
#pragma once

#include "base/net/http1_message.h"

struct guest_reply {
    unsigned status;
    struct http1_framing framing;
    struct reader fields; /* all well formed, for message_take_field() */
};

/* `head` is whole, as message_measure_head() finds it. Returns false if it is malformed. */
bool guest_reply_parse(struct reader head, struct guest_reply *out);

/* Whether a field of this name is about one connection, and so is not forwarded in either direction. */
bool guest_reply_is_hop_field(struct reader name);
