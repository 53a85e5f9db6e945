#include "sentry/net/unix/rights.h"

#include "base/loop.h"
#include "base/memory.h"
#include "sentry/net/unix/unix.h"

#define COLLECT_SOON (10 * MILLISECOND)
/*
 * Nothing reports that the last descriptor of a socket in flight has closed, so the collector also runs
 * periodically.
 */
#define COLLECT_PERIOD SECOND

static size_t files_in_flight;
static struct list sockets_in_flight = LIST_INIT(sockets_in_flight);

static void collector_expired(struct timer *timer)
{
    rights_collect();
    if (!list_empty(&sockets_in_flight))
        loop_arm(timer, clock_now() + COLLECT_PERIOD);
}

static struct timer collector = {.expire = collector_expired};

void rights_collect_soon(void)
{
    if (list_empty(&sockets_in_flight))
        return;
    int64_t soon = clock_now() + COLLECT_SOON;
    if (!collector.armed || collector.deadline > soon)
        loop_arm(&collector, soon);
}

int rights_create(struct file *const *files, size_t count, struct rights **out)
{
    if (count > RIGHTS_MAX_IN_FLIGHT - files_in_flight) {
        rights_collect_soon();
        return -ETOOMANYREFS;
    }
    struct rights *rights = memory_alloc(sizeof(*rights) + count * sizeof(struct file *));
    if (!rights)
        return -ENOMEM;
    list_init(&rights->link);
    rights->count = count;
    files_in_flight += count;
    for (size_t i = 0; i < count; i++) {
        rights->files[i] = file_get(files[i]);
        struct unix_socket *passed = unix_socket_of(files[i]);
        if (passed && !passed->flight.copies++)
            list_append(&sockets_in_flight, &passed->flight.link);
    }
    rights_collect_soon();
    *out = rights;
    return 0;
}

static void put_files(const struct rights *rights)
{
    files_in_flight -= rights->count;
    for (size_t i = 0; i < rights->count; i++) {
        struct unix_socket *passed = unix_socket_of(rights->files[i]);
        if (passed && !--passed->flight.copies)
            list_remove(&passed->flight.link);
        file_put(rights->files[i]);
    }
}

/*
 * Closing a socket frees the rights in its queue. To avoid recursion they join this list, which the outermost
 * call empties.
 */
static struct list to_free = LIST_INIT(to_free);
static bool freeing;

static void free_pending(void)
{
    freeing = true;
    for (struct rights *first; (first = list_first(&to_free, struct rights, link));) {
        list_remove(&first->link);
        put_files(first);
        memory_free(first);
    }
    freeing = false;
}

void rights_free(struct rights *rights)
{
    if (!rights)
        return;
    list_remove(&rights->link);
    list_append(&to_free, &rights->link);
    if (!freeing)
        free_pending();
}

typedef void socket_visitor(struct unix_socket *passed, struct list *reachable);

static void visit_queue(const struct unix_socket *holder, socket_visitor *visit, struct list *reachable)
{
    list_for_each (rights, &holder->carried, struct rights, link) {
        for (size_t i = 0; i < rights->count; i++) {
            struct unix_socket *passed = unix_socket_of(rights->files[i]);
            if (passed)
                visit(passed, reachable);
        }
    }
}

/* Visits each socket in flight that could be received through `holder`. */
static void visit_held(const struct unix_socket *holder, socket_visitor *visit, struct list *reachable)
{
    visit_queue(holder, visit, reachable);
    list_for_each (pending, &holder->accept_queue, struct unix_socket, accept_link)
        visit_queue(pending, visit, reachable);
}

static void discount(struct unix_socket *passed, struct list *reachable)
{
    passed->flight.outside_references--;
}

static void mark_reachable(struct unix_socket *passed, struct list *reachable)
{
    if (passed->flight.reachable)
        return;
    passed->flight.reachable = true;
    list_remove(&passed->flight.link);
    list_append(reachable, &passed->flight.link);
}

/* Moves the sockets that some process can still get at out of `sockets_in_flight`. */
static void separate_reachable(struct list *reachable)
{
    list_for_each (passed, &sockets_in_flight, struct unix_socket, flight.link) {
        passed->flight.outside_references = passed->socket.file->references;
        passed->flight.reachable = false;
    }
    list_for_each (passed, &sockets_in_flight, struct unix_socket, flight.link)
        visit_held(passed, discount, reachable);
    list_for_each_safe (passed, &sockets_in_flight, struct unix_socket, flight.link)
        if (passed->flight.outside_references)
            mark_reachable(passed, reachable);
    /* The list grows at its end while it is walked. */
    list_for_each (passed, reachable, struct unix_socket, flight.link)
        visit_held(passed, mark_reachable, reachable);
}

void rights_collect(void)
{
    struct list reachable = LIST_INIT(reachable);
    separate_reachable(&reachable);

    /* No file closes, and so no list changes, until all the queues are empty. */
    freeing = true;
    list_for_each (garbage, &sockets_in_flight, struct unix_socket, flight.link) {
        datagram_queue_clear(&garbage->received);
        list_for_each (pending, &garbage->accept_queue, struct unix_socket, accept_link)
            datagram_queue_clear(&pending->received);
    }
    list_splice(&sockets_in_flight, &reachable);
    free_pending();
}
