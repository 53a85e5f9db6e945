/*
 * Sends one DNS query to the real name servers: to each in turn, over UDP, and over TCP if the reply is
 * truncated.
 */
#pragma once

#include "base/loop.h"
#include "broker/egress/name_files.h"

/* Zero the structure, and set its first four fields. */
struct upstream_query {
    const struct name_settings *settings;
    char name[EGRESS_NAME_BYTES];
    uint16_t type;
    /* Called from the event loop, with the query idle. `message` is empty if no server replied. */
    void (*done)(struct upstream_query *query, const struct dns_answer *answer, struct reader message);

    struct loop_watch watch; /* in use while `ready` is set */
    struct timer timeout;
    size_t attempts;
    uint16_t id;
    bool stream, asked;
    struct buffer received;
};

void upstream_ask(struct upstream_query *query);
/* Does nothing to an idle query. */
void upstream_cancel(struct upstream_query *query);
