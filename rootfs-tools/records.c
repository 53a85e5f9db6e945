/*
 * `csbx-archive records`, which `csbx cp -` runs: turns the tar archive on standard input into the records of
 * a tree (protocol/file_messages.h) on standard output, a socket. FILES_DONE ends them, and its `text` says
 * why the archive was refused.
 *
 * An archive names its files by path and in any order, so directories are entered and left as the paths
 * demand. Their modes and times are set at the end, when nothing more is added to them.
 */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/file_messages.h"
#include "rootfs-tools/commands.h"
#include "rootfs-tools/layer_reader.h"
#include "rootfs-tools/tar_stream.h"

#define IMPLIED_MODE (S_IFDIR | 0755)

struct listed_directory {
    struct listed_directory *earlier;
    struct files_status status;
    char path[];
};

struct converter {
    struct tar_stream stream;
    struct layer_reader reader;
    struct layer_entry entry;
    char directory[PATH_MAX]; /* the innermost open one */
    struct listed_directory *latest;
    int err; /* of the output */
    struct files_queue output;
};

static void flush(struct converter *converter)
{
    struct files_queue *output = &converter->output;
    converter->err = converter->err ?: fd_write_all(STDOUT_FILENO, output->bytes, output->end);
    output->end = 0;
}

static void emit(struct converter *converter, struct files_message record)
{
    files_queue_put(&converter->output, &record);
    if (!files_queue_has_room(&converter->output))
        flush(converter);
}

/* With `status` NULL, the directory stays as it is. */
static void leave_directory(struct converter *converter, const struct files_status *status)
{
    emit(converter, (struct files_message){FILES_END_DIRECTORY, status ? 0 : FILES_KEEP,
                                           .status = status ? *status : (struct files_status){0}});
    *(strrchr(converter->directory, '/') ?: converter->directory) = '\0';
}

/* Makes `path` the innermost open directory. `mode` is for the last, if that has to be made. */
static void go_to(struct converter *converter, const char *path, mode_t mode)
{
    char *directory = converter->directory;
    const char *rest;
    while (!(rest = layer_path_within(path, directory)))
        leave_directory(converter, NULL);
    for (size_t length; *rest; rest += length + (rest[length] == '/')) {
        length = strcspn(rest, "/");
        *(char *)mempcpy(directory, path, (size_t)(rest - path) + length) = '\0';
        emit(converter, (struct files_message){FILES_ENTRY, .status.mode = rest[length] ? IMPLIED_MODE : mode,
                                               .name = directory + (rest - path)});
    }
}

static int add_directory(struct converter *converter, const struct files_status *status, struct error *error)
{
    const char *path = converter->entry.path;
    if (!*path)
        return 0;
    struct listed_directory *listed = memory_alloc(sizeof(*listed) + strlen(path) + 1);
    if (!listed)
        return error_set(error, ENOMEM, "out of memory");
    *listed = (struct listed_directory){converter->latest, *status};
    memcpy(listed->path, path, strlen(path));
    converter->latest = listed;
    go_to(converter, path, status->mode);
    return 0;
}

static int add_contents(struct converter *converter, const struct files_status *status, struct error *error)
{
    struct reader run;
    uint64_t offset;
    int result = 0;
    while (!converter->err && (result = layer_reader_next_run(&converter->reader, &converter->entry, &run,
                                                              &offset, error)) > 0) {
        for (size_t size; (size = MIN(run.size, FILES_MAX_DATA_BYTES)); offset += size)
            emit(converter, (struct files_message){FILES_DATA, .number = offset,
                                                   .data = reader_take(&run, size), .size = size});
    }
    if (!result)
        emit(converter, (struct files_message){FILES_END_FILE, .status = *status});
    return MIN(result, 0);
}

static int add_entry(struct converter *converter, struct error *error)
{
    static const mode_t types[] = {
        [LAYER_FILE] = S_IFREG,      [LAYER_DIRECTORY] = S_IFDIR, [LAYER_SYMLINK] = S_IFLNK,
        [LAYER_HARD_LINK] = S_IFREG, [LAYER_FIFO] = S_IFIFO,      [LAYER_DEVICE] = S_IFCHR,
    };
    const struct layer_entry *entry = &converter->entry;
    const struct files_status status = {types[entry->kind] | entry->mode, .size = entry->size,
                                        .modified = entry->modified};
    if (entry->kind == LAYER_DIRECTORY)
        return add_directory(converter, &status, error);
    char parent[PATH_MAX];
    const char *name = basename(entry->path);
    *(char *)mempcpy(parent, entry->path, name == entry->path ? 0 : (size_t)(name - entry->path) - 1) = '\0';
    go_to(converter, parent, IMPLIED_MODE);
    emit(converter, (struct files_message){FILES_ENTRY, entry->kind == LAYER_HARD_LINK ? FILES_HARD_LINK : 0,
                                           .status = status, .name = name, .text = entry->target});
    return entry->kind == LAYER_FILE ? add_contents(converter, &status, error) : 0;
}

static int convert(struct converter *converter, struct error *error)
{
    int err = tar_stream_open(&converter->stream, STDIN_FILENO, "", "", error)
                  ?: layer_reader_open(&converter->reader, tar_stream_read, &converter->stream, error);
    converter->reader.no_whiteouts = true;
    emit(converter, (struct files_message){FILES_ENTRY, .status.mode = IMPLIED_MODE});
    while (!err && !converter->err &&
           (err = layer_reader_next(&converter->reader, &converter->entry, error)) > 0)
        err = add_entry(converter, error);
    err = err ? tar_stream_result(&converter->stream, error) ?: err
              : tar_stream_finish(&converter->stream, error);
    for (struct listed_directory *listed; (listed = converter->latest);) {
        if (!err) {
            go_to(converter, listed->path, listed->status.mode);
            leave_directory(converter, &listed->status);
        }
        converter->latest = listed->earlier;
        memory_free(listed);
    }
    layer_reader_close(&converter->reader);
    tar_stream_close(&converter->stream);
    return err;
}

int archive_records(int argc, char **argv, struct error *error)
{
    AUTO_FREE struct converter *converter = memory_alloc(sizeof(*converter));
    if (!converter)
        return error_set(error, ENOMEM, "out of memory");
    int err = convert(converter, error);
    emit(converter, (struct files_message){FILES_DONE, .error = -err, .text = err ? error->text : NULL});
    flush(converter);
    return err || converter->err;
}
