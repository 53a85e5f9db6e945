#include "broker/results/changes_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "broker/control/workload.h"
#include "broker/results/result_file.h"
#include "policy/changes_context.h"
#include "protocol/changes_assembly.h"

/* After a ceiling has ended the job, the sentry gets this long to send the layer, and more as long as it
 * does. */
#define EXPORT_TIME (60 * SECOND)
#define EXPORT_TIME_PER_BYTE (SECOND / (int64_t)MIB)

static struct {
    const struct policy *policy; /* NULL without the option */
    const char *root;            /* on the host, if the job's is an overlay */
    struct result_file place;
    struct loop_watch pipe;
    struct changes_assembly assembly; /* with a file from the first byte on */
    uint64_t room;
    int err;
} changes;

static int store(const char *bytes, size_t size)
{
    struct changes_assembly *assembly = &changes.assembly;
    if (!assembly->received) {
        changes.room = changes_measure_room(changes.place.directory);
        assembly->file = result_file_begin(&changes.place);
    }
    workload_allow_export((int64_t)size * EXPORT_TIME_PER_BYTE);
    int err = changes_assembly_add(assembly, bytes, size);
    return assembly->file < 0 ? assembly->file : assembly->received > changes.room ? -ENOSPC : err;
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
    *channel = (struct changes_channel){ends[1], changes_measure_room(changes.place.directory)};
    buffer_append(kept, (int[]){changes.place.directory, ends[0]}, 2 * sizeof(int));
    changes.policy = policy;
    changes.root = setup->options.overlay ? setup->config->root : NULL;
    changes.pipe = (struct loop_watch){ends[0], on_bytes};
    changes.assembly.file = -1;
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
    return changes.assembly.received;
}

/* Adds the context and the footer, if the sentry has sent all of its part. */
static int complete_file(uint64_t *lost)
{
    AUTO_BUFFER struct buffer context = BUFFER_INIT(GIB);
    changes_append_context(&context, changes.policy, changes.root);
    return changes_assembly_finish(&changes.assembly, &context, lost)
               ?: (int)errno_result(fsync(changes.assembly.file));
}

int changes_file_finish(void)
{
    if (!changes.policy)
        return 0;
    while (changes.pipe.fd >= 0 && receive())
        ;
    uint64_t lost = 0;
    int err = changes.err ? changes.err : complete_file(&lost);
    if (changes.assembly.file >= 0)
        err = result_file_end(&changes.place, err);
    fd_close(&changes.assembly.file);

    const char *path = changes.policy->changes;
    if (err)
        log_error("--changes: %s is not written: %s", path,
                  err == -EPIPE ? "the sentry did not send them all" : strerror(-err));
    else if (lost)
        log_error("--changes: %s lacks a part of %" PRIu64 " file%s, and has all else", path, lost,
                  lost == 1 ? "" : "s");
    return err ? err : lost ? -ENODATA : 0;
}
