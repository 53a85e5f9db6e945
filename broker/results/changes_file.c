#include "broker/results/changes_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/content_hash.h"
#include "base/disk_space.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/tar.h"
#include "broker/control/workload.h"
#include "broker/results/result_file.h"
#include "protocol/changes_layer.h"

/* A layer of this size may go into the disk's reserve, so that a nearly full disk costs no job its work. */
#define MIN_ROOM (64 * MIB)
/* After a ceiling has ended the job, the sentry gets this long to send the layer, and more as long as it
 * does. */
#define EXPORT_TIME (60 * SECOND)
#define EXPORT_TIME_PER_BYTE (SECOND / (int64_t)MIB)

static struct {
    const struct policy *policy; /* NULL without the option */
    const char *root;            /* on the host, if the job's is an overlay */
    struct result_file place;
    struct loop_watch pipe;
    int file; /* from the first byte on */
    uint64_t received, room;
    struct content_hash checksum;
    /*
     * The bytes after the last whole block. They are held back, since the stream ends in a
     * changes_stream_end.
     */
    char rest[TAR_BLOCK_BYTES];
    int err;
} changes;

static uint64_t measure_room(void)
{
    struct statfs status;
    return fstatfs(changes.place.directory, &status) ? MIN_ROOM
                                                     : MAX(disk_space_above_reserve(&status), MIN_ROOM);
}

static int write_bytes(const void *bytes, size_t size)
{
    content_hash_add(&changes.checksum, bytes, size);
    return fd_write_all(changes.file, bytes, size);
}

static int begin_file(bool empty)
{
    changes.room = measure_room();
    changes.file = result_file_begin(&changes.place);
    /* Tar readers fail on a global header that no entry follows. */
    if (changes.file < 0 || empty)
        return MIN(changes.file, 0);
    AUTO_BUFFER struct buffer blocks = BUFFER_INIT(PAGE_BYTES);
    tar_append_comment(&blocks, CHANGES_VERSION);
    return blocks.failed ? -ENOMEM : write_bytes(blocks.data, blocks.size);
}

/* `chunk` starts with the `held` bytes that were left over, and `size` new ones follow. */
static int store(const char *chunk, size_t held, size_t size)
{
    int err = changes.received ? 0 : begin_file(!chunk[0]);
    changes.received += size;
    workload_allow_export((int64_t)size * EXPORT_TIME_PER_BYTE);
    if (err || changes.received > changes.room)
        return err ? err : -ENOSPC;
    size_t whole = ROUND_DOWN(held + size, TAR_BLOCK_BYTES);
    memcpy(changes.rest, chunk + whole, held + size - whole);
    return write_bytes(chunk, whole);
}

/* Returns whether more may be waiting. Closing the pipe is what stops the sentry. */
static bool receive(void)
{
    char chunk[64 * KIB + TAR_BLOCK_BYTES];
    size_t held = changes.received % TAR_BLOCK_BYTES;
    memcpy(chunk, changes.rest, held);
    ssize_t size = errno_result(read(changes.pipe.fd, chunk + held, sizeof(chunk) - held));
    if (size == -EAGAIN)
        return false;
    changes.err = size > 0 ? store(chunk, held, (size_t)size) : (int)size;
    if (size > 0 && !changes.err)
        return true;
    loop_remove(&changes.pipe);
    fd_close(&changes.pipe.fd);
    return false;
}

static void on_bytes(struct loop_watch *watch, uint32_t events)
{
    receive();
}

int changes_file_prepare(const struct sandbox_setup *setup, struct changes_channel *channel,
                         struct buffer *kept, struct error *error)
{
    const struct policy *policy = setup->policy;
    channel->pipe = -1;
    if (!policy->changes)
        return 0;
    int err = result_file_prepare(&changes.place, "--changes", policy->changes, setup->config,
                                  setup->options.overlay, error);
    if (err)
        return err;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) || fcntl(ends[0], F_SETFL, O_NONBLOCK))
        return error_system(error, errno, "--changes: pipe");
    *channel = (struct changes_channel){ends[1], measure_room()};
    buffer_append(kept, (int[]){changes.place.directory, ends[0]}, 2 * sizeof(int));
    changes.policy = policy;
    changes.root = setup->options.overlay ? setup->config->root : NULL;
    changes.pipe = (struct loop_watch){ends[0], on_bytes};
    changes.file = -1;
    return 0;
}

int changes_file_start(struct error *error)
{
    if (!changes.policy)
        return 0;
    workload_allow_export(EXPORT_TIME);
    int err = loop_add(&changes.pipe, EPOLLIN);
    return err ? error_system(error, -err, "--changes") : 0;
}

bool changes_file_has_begun(void)
{
    return changes.received;
}

static void append_context(struct buffer *out)
{
    const struct policy *policy = changes.policy;
    for (const struct policy_mount *mount = policy->mounts; mount < policy->mounts + policy->mount_count;
         mount++)
        if (mount->kind == POLICY_COPY_ON_WRITE)
            changes_append_record(
                out, (struct changes_record){CHANGES_SOURCE, mount->source, mount->destination + 1});
    if (changes.root)
        changes_append_record(out, (struct changes_record){CHANGES_SOURCE, changes.root, ""});
    const char *results[] = {policy->audit, policy->report, policy->changes};
    for (size_t i = 0; i < ARRAY_SIZE(results); i++)
        if (results[i])
            changes_append_record(out, (struct changes_record){CHANGES_RESULT, results[i], ""});
}

/* Adds the context and the footer, if the sentry has sent all of its part. */
static int complete_file(struct changes_stream_end *end)
{
    memcpy(end, changes.rest, sizeof(*end));
    if (changes.received % TAR_BLOCK_BYTES != sizeof(*end) || end->magic != CHANGES_STREAM_MAGIC)
        return -EPIPE;
    AUTO_BUFFER struct buffer tail = BUFFER_INIT(GIB);
    append_context(&tail);
    struct changes_footer footer = {end->manifest_bytes, tail.size, 0};
    buffer_align(&tail, TAR_BLOCK_BYTES);
    content_hash_add(&changes.checksum, tail.data, tail.size);
    footer.checksum = content_hash_result(&changes.checksum);
    changes_append_footer(&tail, &footer);
    int err = tail.failed ? -ENOMEM : fd_write_all(changes.file, tail.data, tail.size);
    return err ? err : (int)errno_result(fsync(changes.file));
}

int changes_file_finish(void)
{
    if (!changes.policy)
        return 0;
    while (changes.pipe.fd >= 0 && receive())
        ;
    struct changes_stream_end end = {0};
    int err = changes.err ? changes.err : complete_file(&end);
    if (changes.file >= 0)
        err = result_file_end(&changes.place, err);
    fd_close(&changes.file);

    const char *path = changes.policy->changes;
    if (err)
        log_error("--changes: %s is not written: %s", path,
                  err == -EPIPE ? "the sentry did not send them all" : strerror(-err));
    else if (end.lost)
        log_error("--changes: %s lacks a part of %" PRIu64 " file%s, and has all else", path, end.lost,
                  end.lost == 1 ? "" : "s");
    return err ? err : end.lost ? -ENODATA : 0;
}
