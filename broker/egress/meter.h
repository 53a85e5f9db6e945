/*
 * Enforces --net-rate, --net-quota and --net-connections, with token buckets and a byte count. Bytes count
 * alike in both directions.
 */
#pragma once

#include "base/list.h"
#include "policy/policy.h"

/* A stream that waits for tokens. Initialise `link` first; removing it from its list cancels the wait. */
struct meter_waiter {
    struct list link;
    void (*wake)(struct meter_waiter *waiter);
};

void meter_init(const struct policy_ceilings *ceilings);

/*
 * How many of the `wanted` bytes that a stream has ready may move now. With none, it is woken when some may,
 * unless the quota is used up, which stops the job.
 */
size_t meter_allow(struct meter_waiter *waiter, size_t wanted);
/* Counts bytes that meter_allow() allowed. */
void meter_count(size_t size);
/* Whether a datagram may move, which it then counts. */
bool meter_take_datagram(size_t size);
bool meter_take_connection(void);

/* Returns the buffer size to use: `usual`, or less if the rate would take long to empty that. */
size_t meter_buffer_size(size_t usual);
