/* What /proc shows of a process's memory: its arguments, its environment and its mappings. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/node.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/memory/mappings.h"
#include "sentry/kernel/memory/shared_accounting.h"
#include "sentry/kernel/ptrace/memory.h"

/* Where the name starts in a line of the maps file. */
#define NAME_COLUMN 73
/* What Linux calls shared anonymous memory. */
#define SHARED_ANONYMOUS "/dev/zero (deleted)"

/* Appends as much of the range as can be read. Any thread will do, and the leader may have exited. */
static void append_range(const struct process *process, struct guest_range range, struct buffer *out)
{
    size_t start = out->size;
    struct iovec room = {range.size ? buffer_extend(out, range.size) : NULL, range.size};
    if (!room.iov_base)
        return;
    ssize_t moved = 0;
    list_for_each (task, &process->tasks, struct task, link)
        if ((moved = task->thread.memory.copy(&task->thread.memory, FROM_GUEST, room, &range, 1)) > 0)
            break;
    buffer_truncate(out, start + (size_t)MAX(moved, 0));
}

/* Access was checked when the file was opened. Returns the bytes moved. */
static ssize_t copy_memory(struct caller *caller, const struct file *file, enum guest_direction direction,
                           off_t offset, struct iovec local)
{
    const struct process *process = synthetic_key_of(file->inode)->process;
    /*
     * The open file belongs to the program that ran when it was opened, not to a later one that may have more
     * privileges.
     */
    if (process->zombie || process->execing || file->id < process->image.since || !local.iov_len)
        return 0;
    /* The leader may have exited. */
    struct task *newest = container_of(process->tasks.previous, struct task, link);
    if (!task_of(caller) || (newest->exec && newest->exec->committed))
        return -EIO;
    return ptrace_copy(task_of(caller), newest, direction, (guest_address)offset, local);
}

static ssize_t read_memory(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(MIB);
    struct iovec room = {.iov_len = MIN(io->left, bytes.limit)};
    if (room.iov_len && !(room.iov_base = buffer_extend(&bytes, room.iov_len)))
        return -ENOMEM;
    ssize_t moved = copy_memory(caller, file, FROM_GUEST, offset, room);
    return moved > 0 ? io_put(io, room.iov_base, (size_t)moved) : moved;
}

static ssize_t write_memory(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(MIB);
    size_t size = MIN(io->left, bytes.limit);
    if (size && !buffer_extend(&bytes, size))
        return -ENOMEM;
    ssize_t taken = io_get(io, bytes.data, size);
    if (taken <= 0)
        return taken;
    ssize_t moved = copy_memory(caller, file, TO_GUEST, offset, (struct iovec){bytes.data, (size_t)taken});
    io_rewind(io, (size_t)(taken - MAX(moved, 0)));
    return moved;
}

static off_t seek_memory(struct file *file, off_t offset, int whence)
{
    return whence == SEEK_SET || whence == SEEK_CUR ? file_seek_plain(file, offset, whence) : -EINVAL;
}

const struct file_ops proc_memory_ops = {.read = read_memory, .write = write_memory, .seek = seek_memory};

int proc_show_cmdline(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    const struct image *image = &key->process->image;
    append_range(key->process, image->arguments, out);
    if (!out->size || !out->data[out->size - 1])
        return 0;

    /*
     * A program that overwrites the last NUL has set a title: one string, which may run into the environment.
     */
    if (image->environment.start == image->arguments.start + out->size)
        append_range(key->process,
                     (struct guest_range){image->environment.start, MIN(image->environment.size, PAGE_BYTES)},
                     out);
    if (!out->failed)
        buffer_truncate(out, strlen(out->data) + 1);
    return 0;
}

int proc_show_environ(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    append_range(key->process, key->process->image.environment, out);
    return 0;
}

int proc_show_auxv(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    if (!key->process->zombie)
        buffer_append(out, key->process->image.auxv, key->process->image.auxv_bytes);
    return 0;
}

/*
 * "start-end permissions offset major:minor inode name". A host file that the guest has no name for is
 * hidden.
 */
static void append_mapping(struct buffer *out, char *line)
{
    char *rest = strchrnul(line, ' ');
    rest = *rest ? strchrnul(rest + 1, ' ') : rest;
    int range_length = (int)(rest - line);
    uint64_t offset = strtoull(rest, &rest, 16);
    unsigned host_major = (unsigned)strtoul(rest, &rest, 16);
    unsigned host_minor = (unsigned)strtoul(rest + (*rest == ':'), &rest, 16);
    uint64_t host_inode = strtoull(rest, &rest, 10);
    const char *name = rest + strspn(rest, " ");

    const struct mapped_file *file =
        host_inode ? mappings_find(makedev(host_major, host_minor), host_inode) : NULL;
    if (file)
        name = file->path;
    else if (host_inode && shared_usage_is_anonymous(makedev(host_major, host_minor)))
        name = SHARED_ANONYMOUS;
    else if (*name != '[' && strcmp(name, SHARED_ANONYMOUS) != 0)
        name = "";

    size_t start = out->size;
    dev_t device = file ? file->device : 0;
    buffer_printf(out, "%.*s %08" PRIx64 " %02x:%02x %" PRIu64 " ", range_length, line, file ? offset : 0,
                  major(device), minor(device), file ? file->inode : 0);
    int width = (int)(out->size - start);
    if (*name)
        buffer_printf(out, "%*s", MAX(NAME_COLUMN - width, 1), "");
    proc_append_escaped(out, name, "\n");
}

int proc_show_maps(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    int err =
        key->process->zombie ? 0 : proc_read_host_file(key, (enum host_task_file)key->entry->variant, &text);
    for (char *line = NULL; !err && proc_next_line(&text, &line);) {
        /* The figures of smaps have capitalised labels, and addresses are in lower case. */
        if (isupper((unsigned char)*line))
            buffer_append(out, line, strlen(line));
        else
            append_mapping(out, line);
        buffer_append(out, "\n", 1);
    }
    return err;
}
