#include "sentry/boot/rollback.h"

#include <errno.h>
#include <malloc.h>

#include "base/fd.h"
#include "protocol/snapshot/channels.h"
#include "sentry/boot/mount_tree.h"
#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/kernel/ipc/message_queues.h"
#include "sentry/kernel/ipc/semaphores.h"
#include "sentry/kernel/ipc/shared_memory.h"
#include "sentry/kernel/signals.h"

#define CHECK_INTERVAL MILLISECOND
#define TIMEOUT (40 * SECOND)

static void check(struct timer *timer);

static struct {
    struct snapshot_reader *target;  /* NULL between rollbacks */
    struct service_channel *channel; /* NULL once the client has gone */
    int64_t deadline;
    struct timer checker;
} rollback = {.checker = {.expire = check}};

static void answer(struct service_channel *channel, const struct error *error)
{
    if (!channel)
        return;
    fd_send(channel->watch.fd, error, sizeof(*error), -1);
    service_close(channel);
}

/* Returns whether any was left. */
static bool kill_guests(void)
{
    bool any = false;
    list_for_each (process, &kernel.processes, struct process, link) {
        if (process == kernel.init || process->zombie)
            continue;
        signal_send_from_outside(process, SIGKILL);
        any = true;
    }
    return any;
}

/* They outlive their processes, and no snapshot has them. */
static void remove_ipc_objects(void)
{
    list_for_each_safe (queue, &message_queues.objects, struct message_queue, object.link)
        message_queue_remove(queue);
    list_for_each_safe (set, &semaphore_sets.objects, struct semaphore_set, object.link)
        semaphore_set_remove(set);
    list_for_each_safe (segment, &segments.objects, struct segment, object.link)
        segment_remove(segment);
    mqueue_unlink_all();
}

static void check(struct timer *timer)
{
    struct error error = {0};
    bool is_busy = kill_guests() || overlay_is_copying();
    if (is_busy && clock_now() < rollback.deadline) {
        loop_arm(timer, clock_now() + CHECK_INTERVAL);
        return;
    }
    if (is_busy) {
        snapshot_reader_close(rollback.target);
        error_set(&error, ETIMEDOUT, "the sandbox's processes do not end, so its files are left as they are");
    } else {
        service_close_others(rollback.channel);
        mount_tree_roll_back(rollback.target, &error);
        remove_ipc_objects();
        procfs_renew_boot_id();
        malloc_trim(0);
    }
    rollback.target = NULL;
    answer(rollback.channel, &error);
}

static int open_target(int mount, struct snapshot_reader **out, struct error *error)
{
    if (!snapshots.lasting)
        return error_set(error, ENOTSUP, "only a sandbox of `csbx up` can be rolled back");
    if (rollback.target)
        return error_set(error, EBUSY, "the sandbox is being rolled back already; try again");
    return snapshot_mounts_open(mount, out, error);
}

static void on_ready(struct service_channel *channel, uint32_t events)
{
    AUTO_CLOSE int mount = -1;
    AUTO_SNAPSHOT_READER struct snapshot_reader *target = NULL;
    struct error error = {0};
    ssize_t size = fd_receive(channel->watch.fd, &(char){0}, 1, &mount);
    if (size == -EAGAIN)
        return;
    if (size != 1 || mount < 0 || channel == rollback.channel) {
        service_close(channel);
        return;
    }
    if (open_target(mount, &target, &error)) {
        answer(channel, &error);
        return;
    }
    rollback.target = target;
    target = NULL;
    rollback.channel = channel;
    rollback.deadline = clock_now() + TIMEOUT;
    /* A capture may be holding the guests, and must not see them die. */
    service_close_others(channel);
    check(&rollback.checker);
}

static void release(struct service_channel *channel)
{
    if (channel == rollback.channel)
        rollback.channel = NULL;
}

const struct service rollback_service = {
    .version = ROLLBACK_CHANNEL_VERSION,
    .max_channels = 1,
    .size = sizeof(struct service_channel),
    .ready = on_ready,
    .release = release,
};
