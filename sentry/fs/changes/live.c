#include "sentry/fs/changes/live.h"

#include <errno.h>
#include <limits.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/live_changes.h"
#include "sentry/fs/changes/changes.h"
#include "sentry/fs/changes/origins.h"
#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/kernel/hold.h"

#define MAX_CHANNELS 16
#define MAX_RECORD_BYTES (256 * MIB)
/* How often the files to copy up are looked for, since guests can move more meanwhile. */
#define MAX_ROUNDS 16
/* How long it copies before the guests get a turn, and how long theirs is. */
#define TURN MILLISECOND

struct live_export {
    struct service_channel channel;
    struct loop_job turn;
    struct timer later;
    struct waiter busy; /* while it `waits` for a copy by a helper thread */
    bool exporting, waits;
    int stream; /* while `exporting` */
    uint64_t room;
    struct timespec ended;   /* when the last export did, on the clock of the host's file times */
    unsigned rounds_left;    /* zero if nothing is to be copied up */
    struct buffer borrowers; /* a `struct dentry *` for each file that is still to be copied up */
    bool progressed;         /* in this round */
};

/* The export that waits for the guests to be held, or NULL. */
static struct live_export *holder;

static void answer(const struct live_export *export, int err)
{
    fd_send(export->channel.watch.fd, &(int32_t){-err}, sizeof(int32_t), -1);
}

static void stop_waiting(struct live_export *export)
{
    loop_disarm(&export->later);
    loop_cancel(&export->turn);
    if (export->waits)
        waiter_remove(&export->busy);
    export->waits = false;
}

static void stop_exporting(struct live_export *export)
{
    if (holder == export)
        holder = NULL;
    stop_waiting(export);
    buffer_for_each (dentry, &export->borrowers, struct dentry *)
        dentry_put(*dentry);
    buffer_free(&export->borrowers);
    if (export->exporting)
        fd_close(&export->stream);
    export->exporting = false;
}

static void finish(struct live_export *export, int err)
{
    stop_exporting(export);
    clock_gettime(CLOCK_REALTIME_COARSE, &export->ended);
    answer(export, err);
}

/* Writes the layer, unless there are files to copy up first. */
static void take_instant(struct live_export *export)
{
    int err = export->rounds_left ? changes_find_borrowers(&export->borrowers) : 0;
    if (err || !export->borrowers.size) {
        err = err ?: changes_write(export->stream, export->room);
        finish(export, err || !export->rounds_left ? err : changes_forget_lower());
    } else if (--export->rounds_left) {
        export->progressed = false;
        loop_defer(&export->turn);
    } else {
        finish(export, -EBUSY);
    }
}

static void on_guests_held(void)
{
    struct live_export *export = holder;
    holder = NULL;
    if (export)
        take_instant(export);
}

static int own_target(struct dentry *link)
{
    struct overlay_node *node = overlay_node(link);
    char target[PATH_MAX];
    if (!S_ISLNK(link->inode->mode) || node->upper.target)
        return 0;
    int err = link->inode->ops->readlink(NULL, link, target);
    return err ?: (node->upper.target = memory_string(target)) ? 0 : -ENOMEM;
}

/* It counts as changed from now on: if it is moved back, the host will no longer have it there. */
static int copy_up(struct dentry *dentry)
{
    int err = overlay_copy_up_with_bytes(NULL, dentry, INT64_MAX) ?: own_target(dentry);
    if (!err)
        tmpfs_note_change(tmpfs_node(dentry));
    return err;
}

/*
 * Returns 0 once none is left, -EAGAIN at the end of its turn, FILE_BUSY or another -errno. A file that
 * cannot be read is passed over: the layer will lack it, and then its move is not applied.
 */
static int copy_up_some(struct live_export *export)
{
    struct buffer *borrowers = &export->borrowers;
    for (int64_t end = clock_now() + TURN; borrowers->size;) {
        struct dentry *last = ((struct dentry **)(void *)(borrowers->data + borrowers->size))[-1];
        int err = clock_now() < end ? copy_up(last) : -EAGAIN;
        if (err && err != -EACCES && err != -ENOENT && err != -ESTALE)
            return err;
        export->progressed |= !err;
        dentry_put(last);
        buffer_truncate(borrowers, borrowers->size - sizeof(last));
    }
    if (!export->progressed)
        export->rounds_left = 0;
    return 0;
}

/* Only the sentry changes files, but for writes through a mapping. */
static void take_turn(struct loop_job *job)
{
    struct live_export *export = container_of(job, struct live_export, turn);
    stop_waiting(export);
    int err = copy_up_some(export);
    if (err == FILE_BUSY) {
        wait_queue_add(&file_busy_queue, &export->busy);
        export->waits = true;
    } else if (err == -EAGAIN || (!err && holder)) {
        loop_arm(&export->later, clock_now() + TURN);
    } else if (err) {
        finish(export, err);
    } else if (changes_may_be_mapped()) {
        holder = export;
        hold_briefly(on_guests_held);
    } else {
        take_instant(export);
    }
}

static void on_file_free(struct waiter *waiter, uint32_t events)
{
    loop_defer(&container_of(waiter, struct live_export, busy)->turn);
}

static void on_time(struct timer *timer)
{
    loop_defer(&container_of(timer, struct live_export, later)->turn);
}

static int note_applied(const struct live_export *export, int file)
{
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(MAX_RECORD_BYTES);
    int err = origins_note_apply(export->ended) ?: buffer_read_fd(&bytes, file);
    struct reader records = READER_INIT(bytes.data, bytes.size);
    for (struct changes_record record; !err && changes_next_record(&records, &record);)
        err = changes_note_applied(record);
    return err;
}

static void on_ready(struct service_channel *channel, uint32_t events)
{
    struct live_export *export = container_of(channel, struct live_export, channel);
    struct live_changes_request request;
    AUTO_CLOSE int attached = -1;
    ssize_t size = fd_receive(channel->watch.fd, &request, sizeof(request), &attached);
    if (size == -EAGAIN)
        return;
    if (size != sizeof(request) || export->exporting) {
        service_close(channel);
    } else if (attached < 0 || request.type == LIVE_CHANGES_APPLIED) {
        answer(export, attached < 0 ? -ENFILE : note_applied(export, attached));
    } else {
        export->exporting = export->progressed = true;
        export->stream = fd_take(&attached);
        export->room = request.room;
        export->rounds_left = request.type == LIVE_CHANGES_EXPORT_TO_APPLY ? MAX_ROUNDS : 0;
        export->borrowers = BUFFER_INIT(GIB);
        export->turn.run = take_turn;
        export->later.expire = on_time;
        export->busy = (struct waiter){.events = EVENTS_ALL, .wake = on_file_free};
        take_turn(&export->turn);
    }
}

static void release(struct service_channel *channel)
{
    stop_exporting(container_of(channel, struct live_export, channel));
}

const struct service changes_service = {LIVE_CHANGES_VERSION, MAX_CHANNELS, sizeof(struct live_export),
                                        on_ready, release};
