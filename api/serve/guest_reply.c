#include "api/serve/guest_reply.h"

bool guest_reply_parse(struct reader head, struct guest_reply *out)
{
    struct reader line;
    *out = (struct guest_reply){0};
    if (http1_take_line(&head, &line) <= 0 || !http1_read_status_line(line, &out->status, &out->framing.old))
        return false;
    out->fields = head;
    struct http1_field field;
    for (int taken; (taken = message_take_field(&head, &field));)
        if (taken < 0 || (http1_is_framing(&field) && !http1_read_framing(&field, &out->framing)))
            return false;
    return true;
}

bool guest_reply_is_hop_field(struct reader name)
{
    static const char *const names[] = {"Connection",        "Content-Length",   "Expect",
                                        "Keep-Alive",        "Proxy-Connection", "TE",
                                        "Transfer-Encoding", "Trailer",          "Upgrade"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (http1_equals(name, names[i]))
            return true;
    return false;
}
