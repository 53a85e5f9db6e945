/*
 * Contexts of Linux's native asynchronous I/O (fs/aio.c). A context is a ring of completion events, in memory
 * that the sentry shares with the guest: libaio looks into it, and fio and QEMU take events from it without a
 * call. The guest can write anything there, so the sentry reads only `head` from it, and bounds that.
 *
 * A context belongs to the process that made it, and ends with that one's exit or exec.
 */
#pragma once

#include <linux/aio_abi.h>

#include "sentry/kernel/task.h"

/* The most events that all contexts together may ask for: fs.aio-max-nr. */
#define AIO_MAX_EVENTS 65536
#define AIO_MAX_CONTEXTS 4096

struct aio_context {
    struct list link;
    struct map_node node;
    unsigned references;   /* the owner's, and those of requests and of calls that wait */
    struct process *owner; /* NULL once it is destroyed */
    uint32_t id;
    uint32_t asked_events;

    struct aio_ring *ring;
    size_t ring_bytes;
    guest_address address; /* of the ring, which is the guest's name for the context */
    dev_t host_device;     /* of the ring's file */
    uint64_t host_inode;
    uint32_t slots, tail;

    struct list requests; /* not completed yet; each has a slot reserved */
    uint32_t request_count;
    struct wait_queue waiters;
};

/* What the present contexts have asked for: fs.aio-nr. */
extern uint32_t aio_asked_events;

/* Makes a context and maps its ring into the task. Returns 0 or -errno. */
int aio_context_create(struct task *task, uint32_t events, struct aio_context **out);
/* The context whose ring the task has at `address`, or NULL. */
struct aio_context *aio_context_find(struct task *task, guest_address address);
/* Cancels what can be cancelled and drops the owner's reference. The guest's mapping stays. */
void aio_context_destroy(struct aio_context *context);
void aio_destroy_all(const struct process *process);
void aio_context_put(struct aio_context *context);

/* Whether the ring is sure to have a slot for one more request. */
bool aio_context_has_room(const struct aio_context *context);
void aio_context_post(struct aio_context *context, const struct io_event *event);
/* Moves up to `maximum` events from the ring to an array of the guest's. Returns how many, or -EFAULT. */
long aio_context_collect(struct aio_context *context, struct guest_memory *memory, guest_address to,
                         size_t maximum);
