/* csbx changes */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/tar.h"
#include "base/text.h"
#include "policy/changes.h"
#include "rootfs-tools/commands.h"
#include "rootfs-tools/layer_applier.h"
#include "rootfs-tools/tar_stream.h"
#include "runtime/cli/cli.h"
#include "runtime/same_file.h"

static const char help[] =
    "Usage: csbx changes FILE [--apply DIR] [--from PATH]\n"
    "\n"
    "Lists the changes that --changes wrote to FILE, or applies them.\n"
    "\n"
    "  --apply DIR   make the changes in DIR, and nowhere outside it. If DIR is a folder that the job had\n"
    "                by --cow, it gets that folder's changes. Any other DIR stands for the sandbox's /\n"
    "  --from PATH   only the changes inside this folder of the sandbox, which DIR then stands for\n"
    "\n"
    "For example:\n"
    "  csbx do --cow project --workdir project --changes changes.tar -- make\n"
    "  csbx changes changes.tar --apply project\n";

#define MOST_COMMENT_BYTES (128 * KIB)

struct changes {
    const char *path;
    int fd;
    int folder; /* of --apply, if the comment is to say what it stands for; or else -1 */
    char from[PATH_MAX];
    struct layer_applier applier;
    size_t count, outside;
};

/* What is done with each entry inside `from`. */
typedef int entry_action(struct changes *changes, struct layer_reader *reader, struct layer_entry *entry,
                         struct error *error);

static bool is_same_file(const char *path, int fd)
{
    struct stat named, opened;
    return !stat(path, &named) && !fstat(fd, &opened) && same_file(&named, &opened);
}

/* Version 2 has the --cow directories in its context, before the footer. */
static int read_context(struct changes *changes, struct error *error)
{
    char block[TAR_BLOCK_BYTES];
    struct changes_footer footer;
    struct stat status;
    if (changes->folder < 0 || fstat(changes->fd, &status) ||
        pread(changes->fd, block, sizeof(block), status.st_size - (off_t)sizeof(block)) != sizeof(block) ||
        !changes_parse_footer(block, &footer))
        return 0;
    AUTO_BUFFER struct buffer context = BUFFER_INIT(MIB);
    char *bytes = buffer_extend(&context, footer.context_bytes);
    off_t start = status.st_size - (off_t)(sizeof(block) + ROUND_UP(context.size, TAR_BLOCK_BYTES));
    if (!bytes || pread(changes->fd, bytes, context.size, start) != (ssize_t)context.size)
        return 0;
    struct reader records = READER_INIT(bytes, context.size);
    for (struct changes_record record; changes_next_record(&records, &record);)
        if (!strcmp(record.key, CHANGES_SOURCE) && is_same_file(record.value, changes->folder))
            return layer_path_clean(record.path, changes->from) ? error_set(error, EINVAL, "it is damaged")
                                                                : 0;
    return 0;
}

/* Checks the version. If the job had `folder` by --cow, sets `from` to its place in the job. */
static int read_comment(struct changes *changes, const struct buffer *head, struct error *error)
{
    struct reader found = tar_find_comment(READER_INIT(head->data, head->size));
    AUTO_BUFFER struct buffer comment = BUFFER_INIT(head->size);
    if (found.size)
        buffer_append(&comment, found.data, found.size);
    char *rest = comment.data;
    const char *version = strsep(&rest, "\n");
    if (!version || strncmp(version, CHANGES_FORMAT, strlen(CHANGES_FORMAT)) != 0)
        return 0;
    if (!strcmp(version, CHANGES_VERSION))
        return read_context(changes, error);
    if (strcmp(version, CHANGES_VERSION_1) != 0)
        return error_set(error, EINVAL, "its version is not the one that this csbx reads; use a newer csbx");
    for (char *line; changes->folder >= 0 && (line = strsep(&rest, "\n"));)
        if (is_same_file(strsep(&line, "\t"), changes->folder) && line)
            return layer_path_clean(line, changes->from) ? error_set(error, EINVAL, "its comment is damaged")
                                                         : 0;
    return 0;
}

/* libarchive passes over the comment, so the first bytes are read ahead of it. */
struct input {
    struct tar_stream stream;
    struct buffer head;
    bool head_given;
};

static int open_input(struct input *input, int fd, struct error *error)
{
    input->head = BUFFER_INIT(GIB);
    input->head_given = false;
    if (tar_stream_open(&input->stream, fd, "", "", error))
        return -error->code;
    const void *bytes = NULL;
    for (ssize_t size;
         input->head.size < MOST_COMMENT_BYTES && (size = tar_stream_read(&input->stream, &bytes)) > 0;)
        buffer_append(&input->head, bytes, (size_t)size);
    return input->head.failed ? error_set(error, ENOMEM, "out of memory") : 0;
}

static void close_input(struct input *input)
{
    tar_stream_close(&input->stream);
    buffer_free(&input->head);
}

static ssize_t read_input(void *context, const void **bytes)
{
    struct input *input = context;
    if (input->head_given)
        return tar_stream_read(&input->stream, bytes);
    input->head_given = true;
    *bytes = input->head.data;
    return (ssize_t)input->head.size;
}

static int for_each_entry(struct changes *changes, entry_action *act, struct error *error)
{
    CLEANUP(close_input) struct input input;
    CLEANUP(layer_reader_close) struct layer_reader reader = {0};
    struct layer_entry entry;
    changes->count = changes->outside = 0;
    if (open_input(&input, changes->fd, error) || read_comment(changes, &input.head, error))
        return -error->code;
    int err = layer_reader_open(&reader, read_input, &input, error);
    while (!err && (err = layer_reader_next(&reader, &entry, error)) > 0) {
        bool inside = layer_path_within(entry.path, changes->from);
        if (entry.kind != LAYER_FOLDER)
            ++*(inside ? &changes->count : &changes->outside);
        err = inside ? act(changes, &reader, &entry, error) : 0;
    }
    return err ? tar_stream_result(&input.stream, error) ?: err : tar_stream_finish(&input.stream, error);
}

static int list_entry(struct changes *changes, struct layer_reader *reader, struct layer_entry *entry,
                      struct error *error)
{
    static const char *const words[] = {
        [LAYER_FILE] = "file",       [LAYER_FOLDER] = "folder",  [LAYER_SYMLINK] = "symlink",
        [LAYER_HARD_LINK] = "link",  [LAYER_FIFO] = "fifo",      [LAYER_DEVICE] = "device",
        [LAYER_REMOVAL] = "deleted", [LAYER_OPAQUE] = "emptied",
    };
    char mode[8] = "", size[24] = "";
    if (entry->kind != LAYER_SYMLINK && entry->kind != LAYER_REMOVAL && entry->kind != LAYER_OPAQUE)
        snprintf(mode, sizeof(mode), "%o", entry->mode & ALLPERMS);
    if (entry->kind == LAYER_FILE)
        snprintf(size, sizeof(size), "%" PRIu64, entry->size);
    AUTO_BUFFER struct buffer line = BUFFER_INIT(MIB);
    buffer_printf(&line, "%-7s %4s %10s  /", words[entry->kind], mode, size);
    text_append(&line, entry->path, strlen(entry->path));
    if (entry->kind == LAYER_SYMLINK || entry->kind == LAYER_HARD_LINK) {
        buffer_printf(&line, entry->kind == LAYER_SYMLINK ? " -> " : " = /");
        text_append(&line, entry->target, strlen(entry->target));
    }
    puts(buffer_text(&line));
    return 0;
}

static int check_entry(struct changes *changes, struct layer_reader *reader, struct layer_entry *entry,
                       struct error *error)
{
    if (entry->kind == LAYER_HARD_LINK && !layer_path_within(entry->target, changes->from))
        return error_set(error, EXDEV, "/%s is a hard link to a file outside /%s", TEXT_SHOW(entry->path),
                         TEXT_SHOW(changes->from));
    if (!strcmp(entry->path, changes->from) && entry->kind != LAYER_FOLDER && entry->kind != LAYER_OPAQUE)
        return error_set(error, ENOTDIR, "/%s is no folder in it; give --from the folder that holds it",
                         TEXT_SHOW(entry->path));
    return 0;
}

static void make_relative(char *path, const char *folder)
{
    const char *rest = layer_path_within(path, folder);
    memmove(path, rest, strlen(rest) + 1);
}

static int apply_entry(struct changes *changes, struct layer_reader *reader, struct layer_entry *entry,
                       struct error *error)
{
    int err = check_entry(changes, reader, entry, error);
    if (err)
        return err;
    make_relative(entry->path, changes->from);
    if (entry->kind == LAYER_HARD_LINK)
        make_relative(entry->target, changes->from);
    return layer_applier_add(&changes->applier, reader, entry, error);
}

static void report(const struct changes *changes, const char *folder)
{
    size_t devices = changes->applier.devices, count = changes->count - devices;
    printf("applied %zu change%s to %s", count, count == 1 ? "" : "s", folder);
    if (changes->outside)
        printf(", and left %zu outside the sandbox's /%s", changes->outside, TEXT_SHOW(changes->from));
    printf("\n");
    if (devices)
        log_warning("%s: passed over %zu device node%s", changes->path, devices, devices == 1 ? "" : "s");
}

/* The archive is read twice, so that one that is refused has changed nothing. */
static int apply(struct changes *changes, const char *folder, bool from_given, struct error *error)
{
    AUTO_CLOSE int root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_system(error, errno, "--apply: %s", folder);
    if (lseek(changes->fd, 0, SEEK_SET))
        return error_set(error, ESPIPE, "%s: --apply cannot read a pipe; save it to a file", changes->path);
    changes->folder = from_given ? -1 : root;
    if (for_each_entry(changes, check_entry, error))
        return error_prefix(error, "%s", changes->path);

    lseek(changes->fd, 0, SEEK_SET);
    layer_applier_init(&changes->applier, root);
    int err = for_each_entry(changes, apply_entry, error);
    int finished = layer_applier_finish(&changes->applier, err ? &(struct error){0} : error);
    if (err || finished)
        err = error_prefix(error, "only a part of the changes is applied to %s", folder);
    else
        report(changes, folder);
    layer_applier_free(&changes->applier);
    return err;
}

int archive_changes(int argc, char **argv, struct error *error)
{
    struct changes changes = {.folder = -1};
    const char *folder = NULL, *from = NULL;
    const struct cli_flag flags[] = {{"apply", .value = &folder}, {"from", .value = &from}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .least = 1, .most = 1}, error);
    if (err)
        return MIN(err, 0);
    if (from && (*from != '/' || layer_path_clean(from, changes.from)))
        return error_set(error, EINVAL, "--from: expected an absolute path without \"..\", found \"%s\"",
                         from);

    changes.path = argv[optind];
    AUTO_CLOSE int fd = changes.fd = open(changes.path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "%s", changes.path);
    if (folder)
        err = apply(&changes, folder, from, error);
    else if (for_each_entry(&changes, list_entry, error))
        err = error_prefix(error, "%s", changes.path);
    if ((fflush(stdout) || ferror(stdout)) && !err)
        return error_system(error, errno, "standard output");
    return err;
}
