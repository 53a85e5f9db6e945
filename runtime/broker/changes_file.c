#include "runtime/broker/changes_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/tar.h"
#include "policy/changes.h"
#include "runtime/result_file.h"

/* A layer is larger than what it took of the disk: it has headers, holes, and all that is in a moved folder.
 */
#define LEAST_ALLOWANCE (64 * MIB)
#define MOST_BYTES_WITHOUT_CEILING (4 * GIB)
#define MOST_COMMENT_BYTES (64 * KIB)

static struct {
    const struct policy *policy; /* NULL without the option */
    struct result_file place;
    struct loop_watch pipe;
    int file; /* from the first byte on */
    uint64_t received, most;
    char last_byte;
    int err;
} changes;

static int write_comment(void)
{
    AUTO_BUFFER struct buffer comment = BUFFER_INIT(MOST_COMMENT_BYTES);
    AUTO_BUFFER struct buffer blocks = BUFFER_INIT(2 * MOST_COMMENT_BYTES);
    buffer_printf(&comment, CHANGES_VERSION_1);
    for (size_t i = 0; i < changes.policy->mount_count; i++) {
        const struct policy_mount *mount = &changes.policy->mounts[i];
        if (mount->kind == POLICY_COPY_ON_WRITE && !strpbrk(mount->source, "\t\n") &&
            !strpbrk(mount->destination, "\t\n"))
            buffer_printf(&comment, "\n%s\t%s", mount->source, mount->destination);
    }
    tar_append_comment(&blocks, buffer_text(&comment));
    return blocks.failed ? -ENOMEM : fd_write_all(changes.file, blocks.data, blocks.size);
}

static int store(const char *bytes, size_t size)
{
    if (!changes.received) {
        changes.file = result_file_begin(&changes.place);
        /* Readers choke on a comment that no entry follows. */
        bool empty = !bytes[0];
        int err = changes.file < 0 || empty ? MIN(changes.file, 0) : write_comment();
        if (err)
            return err;
    }
    changes.received += size;
    changes.last_byte = bytes[size - 1];
    return changes.received > changes.most ? -EFBIG : fd_write_all(changes.file, bytes, size);
}

/* Returns whether more may be waiting. Closing the pipe is what stops the sentry. */
static bool receive(void)
{
    char chunk[64 * KIB];
    ssize_t size = errno_result(read(changes.pipe.fd, chunk, sizeof(chunk)));
    if (size == -EAGAIN)
        return false;
    changes.err = size > 0 ? store(chunk, (size_t)size) : (int)size;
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

int changes_file_prepare(const struct sentry_setup *setup, int *pipe, struct buffer *kept,
                         struct error *error)
{
    const struct policy *policy = setup->policy;
    *pipe = -1;
    if (!policy->changes)
        return 0;
    int err = result_file_prepare(&changes.place, "--changes", policy->changes, setup->config,
                                  setup->options.overlay, error);
    if (err)
        return err;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) || fcntl(ends[0], F_SETFL, O_NONBLOCK))
        return error_system(error, errno, "--changes: pipe");
    uint64_t disk = MIN(policy->ceilings.disk, UINT64_MAX / 2);
    *pipe = ends[1];
    buffer_append(kept, (int[]){changes.place.folder, ends[0]}, 2 * sizeof(int));
    changes.policy = policy;
    changes.pipe = (struct loop_watch){ends[0], on_bytes};
    changes.file = -1;
    changes.most = disk ? disk + MAX(disk, LEAST_ALLOWANCE) : MOST_BYTES_WITHOUT_CEILING;
    return 0;
}

int changes_file_start(struct error *error)
{
    int err = changes.policy ? loop_add(&changes.pipe, EPOLLIN) : 0;
    return err ? error_system(error, -err, "--changes") : 0;
}

static int drop_last_byte(void)
{
    if (changes.received % TAR_BLOCK_BYTES != 1 || changes.last_byte != CHANGES_COMPLETE)
        return -EPIPE;
    return (int)errno_result(ftruncate(changes.file, lseek(changes.file, 0, SEEK_CUR) - 1));
}

int changes_file_finish(void)
{
    if (!changes.policy)
        return 0;
    while (changes.pipe.fd >= 0 && receive())
        ;
    int err = changes.err ? changes.err : drop_last_byte();
    if (changes.file >= 0)
        err = result_file_end(&changes.place, err);
    fd_close(&changes.file);

    const char *path = changes.policy->changes;
    if (changes.received > changes.most)
        log_error("--changes: %s is not written: it would be over %" PRIu64
                  " MiB; a larger --disk allows more",
                  path, changes.most / MIB);
    else if (err)
        log_error("--changes: %s is not written: %s", path,
                  err == -EPIPE ? "the sentry did not send them all" : strerror(-err));
    return err;
}
