#include "sentry/fs/snapshot/capture.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "protocol/snapshot/channels.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/snapshot/table.h"
#include "sentry/kernel/hold.h"

#define MAX_CHANNELS 16
/* Guests' calls get their turn after this many files. */
#define FILES_PER_TURN 8
/* For the client to write and sync the index. Only other captures wait for that. */
#define COMMIT_TIMEOUT (2 * CAPTURE_TIMEOUT)

struct client {
    struct service_channel channel;
    struct list link; /* in `waiting`, once it has asked */
    bool has_asked;
};

enum phase {
    AWAITING_BEGIN,
    STOPPING_GUESTS,
    SENDING,
    AWAITING_COMMIT,
};

struct file_message {
    struct capture_message head;
    char bytes[SMALL_FILE_BYTES];
};

_Static_assert(sizeof(struct file_message) <= sizeof(struct capture_message) + SNAPSHOT_MAX_PACKED_BYTES,
               "a small file fits one message");

static void on_timeout(struct timer *timer);

static struct {
    struct client *client; /* NULL between captures */
    enum phase phase;
    uint32_t serial;
    bool client_has_latest;
    struct list wanted;             /* the unsent files that guests are waiting for, */
    struct list others;             /* and the rest */
    struct overlay_node *in_flight; /* whose host file the client is copying */
    size_t unsent_mapped;
    uint32_t watched_events;
    struct timer timeout;
} capture = {.wanted = LIST_INIT(capture.wanted),
             .others = LIST_INIT(capture.others),
             .timeout = {.expire = on_timeout}};

static struct list waiting = LIST_INIT(waiting);

/* The last capture that became a snapshot. */
static struct {
    uint32_t serial;
    struct snapshot_id id;
} latest;

void capture_forget_latest(void)
{
    latest.serial = 0;
    latest.id = (struct snapshot_id){0};
}

static int send_message(const struct client *client, struct capture_message message, int fd)
{
    return fd_send(client->channel.watch.fd, &message, sizeof(message), fd);
}

static void fail(struct client *client, int err)
{
    send_message(client, (struct capture_message){CAPTURE_FAILED, .number = (uint32_t)-err}, -1);
    service_close(&client->channel);
}

static void on_timeout(struct timer *timer)
{
    fail(capture.client, -ETIME);
}

/* While the client is copying a host file, only small files that guests wait for go past it. */
static struct overlay_node *next_to_send(void)
{
    list_for_each (node, &capture.wanted, struct overlay_node, unsent_link)
        if (!capture.in_flight || !node->upper.host)
            return node;
    return capture.in_flight ? NULL : list_first(&capture.others, struct overlay_node, unsent_link);
}

static void watch_channel(void)
{
    bool has_message = capture.phase == SENDING && (!capture.in_flight || next_to_send());
    uint32_t events = EPOLLIN | (has_message ? EPOLLOUT : 0);
    if (events != capture.watched_events && !loop_add(&capture.client->channel.watch, events))
        capture.watched_events = events;
}

int capture_before_write(struct overlay_node *node)
{
    if (!node->unsent) {
        node->last_capture = node->earlier_capture = (struct capture_mark){0};
        return 0;
    }
    if (node != capture.in_flight) {
        list_remove(&node->unsent_link);
        list_append(&capture.wanted, &node->unsent_link);
        watch_channel();
    }
    node->has_waiter = true;
    return FILE_BUSY;
}

static void send_later(struct overlay_node *node)
{
    inode_get(&node->upper.inode);
    node->unsent = true;
    capture.unsent_mapped += node->mapped_at_capture;
    list_append(node->mapped_at_capture ? &capture.wanted : &capture.others, &node->unsent_link);
}

static void let_go(struct overlay_node *node)
{
    bool had_waiter = node->has_waiter, was_last_mapped = node->mapped_at_capture && !--capture.unsent_mapped;
    list_remove(&node->unsent_link);
    node->unsent = node->has_waiter = false;
    inode_put(&node->upper.inode);
    if (had_waiter)
        wait_queue_wake(&file_busy_queue, EVENTS_ALL);
    if (was_last_mapped)
        hold_release();
}

static int send_file(struct overlay_node *node)
{
    struct tmpfs_node *upper = &node->upper;
    static struct file_message message;
    int err = tmpfs_refresh_node(upper);
    if (err)
        return err;
    message.head =
        (struct capture_message){upper->host ? CAPTURE_FILE : CAPTURE_BYTES, node->last_capture.number,
                                 (uint64_t)upper->inode.size, .blocks = upper->inode.blocks};
    if (upper->host) {
        int own = host_file_fd(upper->host);
        AUTO_CLOSE int fd = own < 0 ? own : host_reopen(own, O_RDONLY);
        err = fd < 0 ? fd : send_message(capture.client, message.head, fd);
        if (!err) {
            list_remove(&node->unsent_link);
            capture.in_flight = node;
        }
        return err;
    }
    struct io io = io_for_local(message.bytes, upper->stored);
    ssize_t size = upper->stored ? small_file_read(upper, &io, 0) : 0;
    err = size < 0
              ? (int)size
              : fd_send(capture.client->channel.watch.fd, &message, sizeof(message.head) + (size_t)size, -1);
    if (!err)
        let_go(node);
    return err;
}

static int send_some(void)
{
    int err = 0, count = 0;
    for (struct overlay_node *node; !err && count < FILES_PER_TURN && (node = next_to_send());)
        count += !(err = send_file(node));
    if (count)
        loop_arm(&capture.timeout, clock_now() + CAPTURE_TIMEOUT);
    if (!err && !capture.in_flight && !next_to_send()) {
        err = send_message(capture.client, (struct capture_message){.type = CAPTURE_END}, -1);
        if (!err) {
            capture.phase = AWAITING_COMMIT;
            loop_arm(&capture.timeout, clock_now() + COMMIT_TIMEOUT);
        }
    }
    return err == -EAGAIN ? 0 : err;
}

static void take_instant(void)
{
    const struct table_request request = {++capture.serial, latest.serial, capture.client_has_latest,
                                          send_later};
    struct table table;
    int err = table_write(&request, &table);
    if (!err)
        err = send_message(capture.client,
                           (struct capture_message){CAPTURE_TABLE, table.node_count, .size = table.bytes},
                           table.fd);
    fd_close(&table.fd);
    if (err) {
        fail(capture.client, err);
        return;
    }
    capture.phase = SENDING;
    watch_channel();
    if (!capture.unsent_mapped)
        hold_release();
}

static bool may_be_written_through_mapping(void)
{
    list_for_each (mount, &snapshots.mounts, struct snapshot_mount, link) {
        if (!mount->overlay->had_writable_mapping)
            continue;
        list_for_each (node, &mount->overlay->nodes, struct overlay_node, link)
            if (S_ISREG(node->upper.inode.mode) && node->upper.inode.links && node->upper.host &&
                host_file_may_be_mapped_writable(node->upper.host))
                return true;
    }
    return false;
}

static void begin(bool client_has_latest)
{
    capture.client_has_latest = client_has_latest && latest.serial;
    capture.phase = STOPPING_GUESTS;
    if (may_be_written_through_mapping())
        hold_acquire(take_instant);
    else
        take_instant();
}

/* If the client has gone, the message is lost, and its hang-up ends its turn. */
static void serve_next(void)
{
    struct client *client = list_first(&waiting, struct client, link);
    if (capture.client || !client)
        return;
    list_remove(&client->link);
    capture.client = client;
    capture.phase = AWAITING_BEGIN;
    capture.watched_events = EPOLLIN;
    loop_arm(&capture.timeout, clock_now() + CAPTURE_TIMEOUT);
    struct capture_message parents = {CAPTURE_PARENTS, .latest = latest.id};
    if (snapshots.base)
        parents.base = snapshot_reader_header(snapshots.base)->id;
    send_message(client, parents, snapshots.base ? snapshot_reader_directory(snapshots.base) : -1);
}

/* Returns false if the channel may have been closed. */
static bool handle_message(struct client *client, const struct capture_message *message)
{
    bool is_served = client == capture.client;
    if (message->type == CAPTURE_ASK && !client->has_asked) {
        if (!snapshots.lasting) {
            fail(client, -ENOTSUP);
            return false;
        }
        client->has_asked = true;
        list_append(&waiting, &client->link);
        serve_next();
    } else if (is_served && message->type == CAPTURE_BEGIN && capture.phase == AWAITING_BEGIN) {
        begin(message->number);
        return false;
    } else if (is_served && message->type == CAPTURE_PROGRESS) {
        loop_arm(&capture.timeout, clock_now() + CAPTURE_TIMEOUT);
    } else if (is_served && message->type == CAPTURE_SAVED && capture.in_flight) {
        struct overlay_node *saved = capture.in_flight;
        capture.in_flight = NULL;
        loop_arm(&capture.timeout, clock_now() + CAPTURE_TIMEOUT);
        let_go(saved);
    } else {
        if (is_served && message->type == CAPTURE_COMMIT && capture.phase == AWAITING_COMMIT) {
            latest.serial = capture.serial;
            latest.id = message->latest;
        }
        service_close(&client->channel);
        return false;
    }
    return true;
}

static void on_ready(struct service_channel *channel, uint32_t events)
{
    struct client *client = container_of(channel, struct client, channel);
    struct capture_message message;
    ssize_t size =
        events & ~EPOLLOUT ? fd_receive(channel->watch.fd, &message, sizeof(message), NULL) : -EAGAIN;
    if (size != -EAGAIN && size != sizeof(message)) {
        service_close(channel);
        return;
    }
    if ((size > 0 && !handle_message(client, &message)) || client != capture.client)
        return;
    int err = capture.phase == SENDING ? send_some() : 0;
    if (err)
        fail(client, err);
    else
        watch_channel();
}

static void release(struct service_channel *channel)
{
    struct client *client = container_of(channel, struct client, channel);
    if (client->has_asked)
        list_remove(&client->link);
    if (client != capture.client)
        return;
    /* The guests go on only at the end, when none of them can find a file unsent any more. */
    capture.unsent_mapped++;
    if (capture.in_flight)
        list_append(&capture.others, &capture.in_flight->unsent_link);
    capture.in_flight = NULL;
    for (struct overlay_node *node; (node = next_to_send());)
        let_go(node);
    capture.unsent_mapped = 0;
    capture.client = NULL;
    loop_disarm(&capture.timeout);
    hold_release();
    serve_next();
}

const struct service capture_service = {
    .version = SNAPSHOT_CHANNEL_VERSION,
    .max_channels = MAX_CHANNELS,
    .size = sizeof(struct client),
    .ready = on_ready,
    .release = release,
};
