/*
 * Copying a lower file's bytes up, at its first change. A small file is copied at once. A large one is cloned
 * if the host's file system can, or else copied a piece at a time by a helper thread. Meanwhile readers go on
 * with the lower file and writers wait.
 */
#include <errno.h>
#include <limits.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/snapshot/capture.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/kernel/memory/remap.h"
#include "sentry/kernel/worker.h"
#include "sentry/vfs/cacheability.h"

/* Other jobs of the helper threads get their turn after this much. */
#define PIECE_BYTES ((off_t)(4 * MIB))

struct overlay_copy {
    struct worker_job job;
    struct loop_job cleanup;
    struct list link;
    struct overlay_node *node;
    int from, to;
    off_t size;          /* how much is wanted */
    off_t at, end;       /* the current piece */
    off_t end_of_extent; /* of the data that the piece is in */
    bool cloning;        /* the piece is the whole file, to be cloned */
    int err;             /* of the current piece; written by the helper thread */
    int failure;         /* of the whole copy; written by the event loop */
    char chunk[128 * KIB];
};

static struct list copies = LIST_INIT(copies);

/* A Bloom filter of the lower files that guests have mapped, since a mapping keeps no node alive. */
static uint8_t mapped_files[8 * KIB];

static size_t mapped_bit(const struct overlay_node *node)
{
    uint64_t identity = node->saved_bytes
                            ? node->saved.number
                            : node->lower->inode->number ^ (uint64_t)node->lower->inode->device << 40;
    return hash_number(identity) % (sizeof(mapped_files) * CHAR_BIT);
}

void overlay_note_mapped(const struct overlay_node *node)
{
    mapped_files[mapped_bit(node) / CHAR_BIT] |= (uint8_t)(1U << mapped_bit(node) % CHAR_BIT);
}

static bool may_be_mapped(const struct overlay_node *node)
{
    return (node->mirrors_bytes || node->saved_whole) &&
           mapped_files[mapped_bit(node) / CHAR_BIT] >> mapped_bit(node) % CHAR_BIT & 1;
}

struct extent {
    off_t size;
    uint64_t blocks;
};

/* Of the bytes that the node borrows. During a copy, its own figures can be the copy's. */
static struct extent borrowed_extent(const struct overlay_node *node)
{
    struct snapshot_node record = {0};
    if (node->mirrors_bytes)
        return (struct extent){node->lower->inode->size, node->lower->inode->blocks};
    restore_read_record(node, &record);
    return (struct extent){(off_t)record.size, record.blocks};
}

/* A read-only host descriptor of the lower file, or -errno. */
static int open_lower_on_host(struct caller *caller, const struct overlay_node *node)
{
    AUTO_FILE struct file *file = NULL;
    return overlay_open_lower(caller, node, &file) ?: file->ops->map(caller, file, false);
}

/*
 * Replaces the lower contents by the finished copy of `size` bytes. If `err` is set or the switch fails,
 * frees the copy instead.
 */
static int switch_to_copy(struct caller *caller, struct overlay_node *node, off_t size, int err)
{
    struct inode *inode = &node->upper.inode;
    struct extent lower = borrowed_extent(node);
    inode->size = size;
    if (!err && may_be_mapped(node)) {
        AUTO_CLOSE int old = open_lower_on_host(caller, node);
        AUTO_CLOSE int copy = old < 0 ? old : tmpfs_open_for_mapping(&node->upper, O_RDONLY);
        err = copy < 0 ? copy : remap_file(old, copy);
    }
    if (err) {
        tmpfs_free_contents(&node->upper);
        inode->size = lower.size;
        inode->blocks = lower.blocks;
        return err;
    }
    node->mirrors_bytes = node->saved_bytes = node->saved_whole = false;
    node->last_capture = node->earlier_capture = (struct capture_mark){0};
    cacheability_note_change();
    if (size < lower.size)
        tmpfs_note_modified(&node->upper);
    return 0;
}

static ssize_t move_into_upper(struct io *io, enum guest_direction direction, struct iovec local)
{
    struct io source = io_for_local(local.iov_base, local.iov_len);
    return tmpfs_write(io->context, &source, (off_t)io->done);
}

/* Copies the first `size` bytes, and leaves the holes among them. */
static int copy_at_once(struct caller *caller, struct overlay_node *node, off_t size)
{
    AUTO_FILE struct file *file = NULL;
    int err = size ? overlay_open_lower(caller, node, &file) : 0;
    node->upper.inode.size = size;
    node->upper.inode.blocks = 0;
    for (off_t at = 0; !err && at < size;) {
        at = file->ops->seek(file, at, SEEK_DATA);
        off_t end = at < 0 ? at : file->ops->seek(file, at, SEEK_HOLE);
        if (end < 0 || at >= size)
            return end < 0 && end != -ENXIO ? (int)end : 0;
        struct io io = {.move = move_into_upper, .context = &node->upper, .done = (size_t)at};
        io.left = (size_t)(MIN(end, size) - at);
        ssize_t moved = file->ops->read(NULL, file, &io, at);
        if (moved <= 0)
            return (int)moved;
        at += moved;
    }
    return err;
}

/* Runs in the helper thread. If the host has truncated the file meanwhile, the rest is left as zeroes. */
static void copy_piece(struct worker_job *job)
{
    struct overlay_copy *copy = container_of(job, struct overlay_copy, job);
    if (copy->cloning && !ioctl(copy->to, FICLONE, copy->from)) {
        copy->at = copy->size;
        copy->err = (int)errno_result(ftruncate(copy->to, copy->size));
    }
    while (!copy->cloning && !copy->err && copy->at < copy->end) {
        size_t wanted = MIN((size_t)(copy->end - copy->at), sizeof(copy->chunk));
        ssize_t size = errno_result(pread(copy->from, copy->chunk, wanted, copy->at));
        if (size > 0)
            size =
                errno_result(pwritev2(copy->to, &(struct iovec){copy->chunk, (size_t)size}, 1, copy->at, 0));
        copy->err = (int)MIN(size, 0);
        copy->at = size > 0 ? copy->at + size : copy->end;
    }
}

/* Chooses the next piece. Leaves `at` at the size if there is none. */
static int find_piece(struct overlay_copy *copy)
{
    if (copy->at >= copy->end_of_extent && copy->at < copy->size) {
        off_t data = errno_result(lseek(copy->from, copy->at, SEEK_DATA));
        copy->end_of_extent = data < 0 ? data : errno_result(lseek(copy->from, data, SEEK_HOLE));
        if (copy->end_of_extent < 0 && copy->end_of_extent != -ENXIO)
            return (int)copy->end_of_extent;
        copy->at = copy->end_of_extent <= data ? copy->size : MIN(data, copy->size);
    }
    copy->end = MIN(MIN(copy->end_of_extent, copy->size), copy->at + PIECE_BYTES);
    return 0;
}

static void free_copy(struct loop_job *job)
{
    struct overlay_copy *copy = container_of(job, struct overlay_copy, cleanup);
    list_remove(&copy->link);
    inode_put(&copy->node->upper.inode);
    memory_free(copy);
}

/* The writers that wait run before the cleanup does, and so each of them learns of a failure. */
static void end_copy(struct caller *caller, struct overlay_copy *copy, int err)
{
    fd_close(&copy->from);
    fd_close(&copy->to);
    copy->failure = switch_to_copy(caller, copy->node, copy->size, err);
    wait_queue_wake(&file_busy_queue, EVENTS_ALL);
    loop_defer(&copy->cleanup);
}

static void on_piece_copied(struct worker_job *job)
{
    struct overlay_copy *copy = container_of(job, struct overlay_copy, job);
    struct tmpfs_node *upper = &copy->node->upper;
    disk_recount(&upper->host->account, copy->to);
    host_file_recount_memory(upper->host, copy->to);
    copy->cloning = false;
    int err = copy->err ?: find_piece(copy);
    if (!err && copy->at < copy->size)
        err = tmpfs_reserve(upper, (uint64_t)(copy->end - copy->at)) ?: worker_queue(job);
    else if (!err)
        end_copy(NULL, copy, 0);
    if (err)
        end_copy(NULL, copy, err);
}

static int start_copy(struct caller *caller, struct overlay_node *node, off_t size)
{
    struct tmpfs_node *upper = &node->upper;
    AUTO_CLOSE int from = open_lower_on_host(caller, node);
    int own = from < 0 ? from : tmpfs_prepare_on_host(upper, (uint64_t)size);
    AUTO_CLOSE int to = own < 0 ? own : fd_result(fcntl(own, F_DUPFD_CLOEXEC, 0));
    int err = to < 0 ? to : (int)errno_result(ftruncate(to, size));
    /* Refuses at once what cannot fit. A clone counts in full, since the job can rewrite all of it. */
    if (!err)
        err = tmpfs_reserve(upper, MIN((uint64_t)size, borrowed_extent(node).blocks * 512));
    struct overlay_copy *copy = err ? NULL : memory_alloc(sizeof(*copy));
    if (!copy)
        return err ? err : -ENOMEM;
    copy->job = (struct worker_job){copy_piece, on_piece_copied};
    copy->cleanup.run = free_copy;
    copy->node = node;
    copy->from = from;
    copy->to = to;
    copy->size = size;
    copy->cloning = true;
    if (worker_queue(&copy->job)) {
        memory_free(copy);
        return -ENOMEM;
    }
    fd_take(&from);
    fd_take(&to);
    list_append(&copies, &copy->link);
    inode_get(&upper->inode);
    return 0;
}

bool overlay_is_copying(void)
{
    return !list_empty(&copies);
}

int overlay_copy_up_with_bytes(struct caller *caller, struct dentry *dentry, off_t keep)
{
    struct overlay_node *node = overlay_node(dentry);
    int err = overlay_copy_up(caller, dentry);
    if (err || !overlay_borrows_bytes(node))
        return err ? err : capture_before_write(node);
    list_for_each (copy, &copies, struct overlay_copy, link)
        if (copy->node == node)
            return copy->failure ?: FILE_BUSY;
    err = overlay_refresh(caller, dentry);
    if (err)
        return err;
    off_t size = MIN(dentry->inode->size, keep);
    if (size <= (off_t)SMALL_FILE_BYTES)
        return switch_to_copy(caller, node, size, copy_at_once(caller, node, size));
    err = start_copy(caller, node, size);
    return err ? switch_to_copy(caller, node, size, err) : FILE_BUSY;
}
