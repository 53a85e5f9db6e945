/* Putting one question to the real name servers: each in turn, over UDP, and over TCP if that is too small.
 */
#pragma once

#include "base/loop.h"
#include "broker/egress/name_files.h"

/* The caller sets the first four fields of a zeroed one. */
struct upstream_query {
    const struct name_settings *settings;
    char name[EGRESS_NAME_BYTES];
    uint16_t type;
    /* Comes from base/loop, with the query idle. Without a reply, `message` is empty. */
    void (*done)(struct upstream_query *query, const struct dns_answer *answer, struct reader message);

    struct loop_watch watch; /* in use while `ready` is set */
    struct timer timeout;
    size_t attempts;
    uint16_t id;
    bool stream, asked;
    struct buffer received;
};

void upstream_ask(struct upstream_query *query);
/* Harmless on an idle one. */
void upstream_cancel(struct upstream_query *query);
