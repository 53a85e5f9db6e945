/*
 * The layout: the structure itself, the groups, then the strings (directory, program, arguments,
 * environment).
 */
#include "protocol/flat_process.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

static void append_strings(struct buffer *flat, char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_append(flat, items[i], strlen(items[i]) + 1);
}

/* `options` may be NULL, here and in read_flat(). */
static int write_flat(const struct step_options *options, const struct oci_process *process)
{
    if (!process->args.count)
        return -EINVAL;
    AUTO_BUFFER struct buffer flat = BUFFER_INIT(FLAT_PROCESS_MAX_BYTES);
    struct oci_process fixed = *process;
    fixed.args.items = fixed.env.items = NULL;
    fixed.cwd = fixed.program = NULL;
    fixed.groups = NULL;
    if (options)
        buffer_append(&flat, options, sizeof(*options));
    buffer_append(&flat, &fixed, sizeof(fixed));
    if (process->group_count)
        buffer_append(&flat, process->groups, process->group_count * sizeof(gid_t));
    append_strings(&flat, &process->cwd, 1);
    append_strings(&flat, process->program ? &process->program : process->args.items, 1);
    append_strings(&flat, process->args.items, process->args.count);
    append_strings(&flat, process->env.items, process->env.count);
    if (flat.failed)
        return -E2BIG;

    AUTO_CLOSE int fd = memfd_create("csbx-process", MFD_CLOEXEC);
    int err = fd < 0 ? -errno : fd_write_all(fd, flat.data, flat.size);
    return err ? err : fd_take(&fd);
}

int flat_process_write(const struct oci_process *process)
{
    return write_flat(NULL, process);
}

int flat_step_write(const struct step_options *options, const struct oci_process *process)
{
    return write_flat(options, process);
}

static void take_strings(struct reader *reader, char **items, size_t count)
{
    for (size_t i = 0; i < count && !reader->failed; i++)
        items[i] = (char *)reader_take(reader, strnlen((const char *)reader->data, reader->size) + 1);
}

static int read_flat(int fd, struct step_options *options, struct oci_process **out)
{
    AUTO_BUFFER struct buffer flat = BUFFER_INIT(FLAT_PROCESS_MAX_BYTES);
    int err = lseek(fd, 0, SEEK_SET) ? -errno : buffer_read_fd(&flat, fd);
    if (err)
        return err;
    struct oci_process fixed;
    struct reader reader = READER_INIT(flat.data, flat.size);
    if (options) {
        reader_copy(&reader, options, sizeof(*options));
        options->user[sizeof(options->user) - 1] = '\0';
    }
    if (!reader_copy(&reader, &fixed, sizeof(fixed)) || !fixed.args.count ||
        MAX(MAX(fixed.args.count, fixed.env.count), fixed.group_count) > reader.size)
        return -EINVAL;

    /* One block: the structure, both lists with their NULLs, and a copy of the rest. */
    size_t pointers = fixed.args.count + 1 + fixed.env.count + 1;
    struct oci_process *process = memory_alloc(sizeof(*process) + pointers * sizeof(char *) + reader.size);
    if (!process)
        return -ENOMEM;
    *process = fixed;
    process->args.items = (char **)(process + 1);
    process->env.items = process->args.items + fixed.args.count + 1;
    reader.data = memcpy(process->args.items + pointers, reader.data, reader.size);
    process->groups = (gid_t *)reader_take(&reader, fixed.group_count * sizeof(gid_t));
    take_strings(&reader, &process->cwd, 1);
    take_strings(&reader, &process->program, 1);
    take_strings(&reader, process->args.items, fixed.args.count);
    take_strings(&reader, process->env.items, fixed.env.count);
    if (reader.failed || reader.size) {
        memory_free(process);
        return -EINVAL;
    }
    *out = process;
    return 0;
}

int flat_process_read(int fd, struct oci_process **out)
{
    return read_flat(fd, NULL, out);
}

int flat_step_read(int fd, struct step_options *options, struct oci_process **out)
{
    return read_flat(fd, options, out);
}
