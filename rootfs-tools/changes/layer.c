#include "rootfs-tools/changes/layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/content_hash.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/tar.h"
#include "base/text.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/tar_stream.h"

#define MAX_COMMENT_BYTES (128 * KIB)
#define MAX_RECORD_BYTES (2 * GIB)
/* Of a stream that starts with no ustar header: an empty archive, a very old one, or none. */
#define MAX_UNRECOGNIZED_BYTES (64 * MIB)

static int read_at(const struct layer *layer, void *out, size_t size, uint64_t offset, struct error *error)
{
    ssize_t got = pread(layer->fd, out, size, (off_t)offset);
    return got == (ssize_t)size ? 0 : error_system(error, got < 0 ? errno : EIO, "cannot read it");
}

static bool is_plain_archive(int fd)
{
    struct tar_header header;
    return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
           !memcmp(header.magic, TMAGIC, strlen(TMAGIC));
}

/*
 * The footer is at the end and entries are read out of order, which a pipe or a compressed file cannot give.
 */
static int open_plain(struct layer *layer, int fd, struct error *error)
{
    if (S_ISREG(layer->named.st_mode) && is_plain_archive(fd)) {
        layer->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        return layer->fd < 0 ? error_system(error, errno, "cannot read it") : 0;
    }
    const char *directory = getenv("TMPDIR") ?: "/var/tmp";
    char *path = arena_printf("%s/csbx-changes-XXXXXX", directory);
    layer->fd = mkostemp(path, O_CLOEXEC);
    int err = layer->fd < 0 || unlink(path) ? -errno : 0;
    CLEANUP(tar_stream_close) struct tar_stream stream;
    if (tar_stream_open(&stream, fd, "", "", error))
        return -error->code;
    struct statvfs disk = {0};
    err = err ?: (int)errno_result(fstatvfs(layer->fd, &disk));
    const void *bytes = NULL;
    uint64_t total = 0;
    for (ssize_t size; !err && (size = tar_stream_read(&stream, &bytes)) > 0;) {
        total += (uint64_t)size;
        if (total > MAX_UNRECOGNIZED_BYTES && !is_plain_archive(layer->fd))
            return error_set(error, EINVAL, "not a tar archive");
        err = total > disk.f_bavail * disk.f_frsize / 2 ? -ENOSPC
                                                        : fd_write_all(layer->fd, bytes, (size_t)size);
    }
    return err ? error_system(error, -err, "cannot unpack it into %s, which TMPDIR can change", directory)
               : tar_stream_result(&stream, error);
}

static ssize_t read_range(void *context, const void **bytes)
{
    struct layer_cursor *cursor = context;
    size_t wanted = MIN(sizeof(cursor->chunk), cursor->end - cursor->position);
    ssize_t size = errno_result(pread(cursor->fd, cursor->chunk, wanted, (off_t)cursor->position));
    cursor->position += (uint64_t)MAX(size, 0);
    *bytes = cursor->chunk;
    return size;
}

static void set_range(struct layer_cursor *cursor, const struct layer *layer, uint64_t start, uint64_t end)
{
    cursor->fd = layer->fd;
    cursor->position = start;
    cursor->end = end;
}

static int open_range(struct layer_cursor *cursor, const struct layer *layer, uint64_t start, uint64_t end,
                      struct error *error)
{
    set_range(cursor, layer, start, end);
    int err = layer_reader_open(&cursor->reader, read_range, cursor, error);
    cursor->reader.version_2 = layer->version == 2;
    return err;
}

static int compute_checksum(struct layer *layer, uint64_t size, struct error *error)
{
    struct layer_cursor cursor;
    struct content_hash hash = {0};
    const void *bytes;
    ssize_t got;
    for (set_range(&cursor, layer, 0, size); (got = read_range(&cursor, &bytes)) > 0;)
        content_hash_add(&hash, bytes, (size_t)got);
    layer->checksum = content_hash_result(&hash);
    return got ? error_system(error, (int)-got, "cannot read it") : 0;
}

static bool is_clean(const char *path)
{
    char clean[LAYER_PATH_BYTES];
    return !layer_path_clean(path, clean, sizeof(clean)) && !strcmp(path, clean) &&
           !layer_path_has_long_name(path);
}

static bool is_host_path(const char *path)
{
    return *path == '/' && strlen(path) < PATH_MAX && !layer_path_has_long_name(path);
}

static int add_source(struct layer *layer, const char *host_path, const char *path, struct error *error)
{
    char clean[PATH_MAX];
    if (!is_host_path(host_path) || path_climbs(host_path) || layer_path_clean(path, clean, sizeof(clean)))
        return error_set(error, EINVAL, "its list of --cow folders is damaged");
    struct source *source = arena_alloc(sizeof(*source));
    *source = (struct source){layer->sources, host_path, arena_printf("%s", clean)};
    layer->sources = source;
    return 0;
}

/* For a layer that has no footer. */
static int read_comment(struct layer *layer, struct error *error)
{
    size_t size = MIN((size_t)layer->plain.st_size, MAX_COMMENT_BYTES);
    char *head = arena_alloc(size);
    if (read_at(layer, head, size, 0, error))
        return -error->code;
    struct reader comment = tar_find_comment(READER_INIT(head, size));
    char *rest = arena_slice(comment.size ? (const char *)comment.data : "", comment.size);
    const char *version = strsep(&rest, "\n");
    if (strncmp(version, CHANGES_FORMAT, strlen(CHANGES_FORMAT)) != 0)
        return 0;
    if (!strcmp(version, CHANGES_VERSION))
        return error_set(error, EINVAL, "its end is missing or damaged: it was cut short or edited");
    if (strcmp(version, CHANGES_VERSION_1) != 0)
        return error_set(error, EINVAL, "its version is not one that this csbx reads; use a newer csbx");
    layer->version = 1;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *host_path = strsep(&line, "\t");
        if (line && add_source(layer, host_path, line, error))
            return -error->code;
    }
    return 0;
}

/* Reads the part that ends, with its padding, at `*end`, and moves that back to its start. */
static int read_records(const struct layer *layer, uint64_t size, uint64_t *end, struct reader *out,
                        struct error *error)
{
    if (size >= MAX_RECORD_BYTES || ROUND_UP(size, TAR_BLOCK_BYTES) > *end)
        return error_set(error, EINVAL, "its records are larger than the file, or than %lu GiB",
                         MAX_RECORD_BYTES / GIB);
    *end -= ROUND_UP(size, TAR_BLOCK_BYTES);
    char *bytes = arena_alloc(size);
    *out = READER_INIT(bytes, size);
    return read_at(layer, bytes, size, *end, error);
}

static int check_records(struct layer *layer, struct error *error)
{
    struct reader manifest = layer->manifest, context = layer->context;
    for (struct changes_record record; changes_next_record(&manifest, &record);) {
        bool names_path = !strcmp(record.key, CHANGES_MOVED) || !strcmp(record.key, CHANGES_BORROWED);
        if (!is_clean(record.path) || (names_path && !is_clean(record.value)))
            return error_set(error, EINVAL, "its record of %s has a bad path", TEXT_SHOW(record.path));
    }
    for (struct changes_record record; changes_next_record(&context, &record);) {
        if (!strcmp(record.key, CHANGES_SOURCE) && add_source(layer, record.value, record.path, error))
            return -error->code;
        if (!strcmp(record.key, CHANGES_RESULT) && !is_host_path(record.value))
            return error_set(error, EINVAL, "its list of the job's results is damaged");
    }
    return manifest.failed || context.failed ? error_set(error, EINVAL, "its last record is cut short") : 0;
}

/* Reads all that is not an entry. Sets `*end` to where the archive ends. */
static int read_frame(struct layer *layer, uint64_t *end, struct error *error)
{
    char block[TAR_BLOCK_BYTES] = "";
    struct changes_footer footer;
    *end = (uint64_t)layer->plain.st_size;
    if (*end >= sizeof(block) && read_at(layer, block, sizeof(block), *end - sizeof(block), error))
        return -error->code;
    if (!changes_parse_footer(block, &footer))
        return read_comment(layer, error) ?: compute_checksum(layer, *end, error);

    layer->version = 2;
    *end -= sizeof(block);
    if (compute_checksum(layer, *end, error))
        return -error->code;
    if (layer->checksum != footer.checksum)
        return error_set(error, EBADMSG, "it does not match its checksum: it was damaged or edited");
    return read_records(layer, footer.context_bytes, end, &layer->context, error)
               ?: read_records(layer, footer.manifest_bytes, end, &layer->manifest, error)
                      ?: check_records(layer, error);
}

static int hash_contents(struct layer_cursor *cursor, uint64_t *out, struct error *error)
{
    struct content_hash hash = {0};
    struct reader bytes;
    uint64_t offset;
    int result;
    while ((result = layer_reader_next_run(&cursor->reader, &cursor->entry, &bytes, &offset, error)) > 0) {
        if (offset < hash.offset)
            return error_set(error, EINVAL, "the parts of %s overlap", TEXT_SHOW(cursor->entry.path));
        content_hash_skip_to(&hash, offset);
        content_hash_add(&hash, bytes.data, bytes.size);
    }
    *out = content_hash_result(&hash);
    return result;
}

static int describe(struct layer_cursor *cursor, struct entry *entry, struct error *error)
{
    const struct layer_entry *read = &cursor->entry;
    struct archive_entry *header = cursor->reader.header;
    uint64_t uid = (uint64_t)archive_entry_uid(header), gid = (uint64_t)archive_entry_gid(header);
    if (MAX(uid, gid) >= UINT32_MAX)
        return error_set(error, EINVAL, "the owner of %s is out of range", TEXT_SHOW(read->path));
    entry->kind = read->kind;
    entry->path = arena_slice(read->path, strlen(read->path));
    entry->target = *read->target ? arena_slice(read->target, strlen(read->target)) : "";
    struct changes_origin *state = &entry->state;
    *state = (struct changes_origin){.mode = read->mode, .uid = (uid_t)uid, .gid = (gid_t)gid};
    entry->modified = read->modified;
    for (struct layer_xattr xattr = {0}; layer_reader_next_xattr(&cursor->reader, &xattr);)
        state->xattrs += changes_xattr_term(xattr.name, xattr.value, xattr.size);

    switch (read->kind) {
    case LAYER_FILE:
        if (read->size > INT64_MAX)
            return error_set(error, EINVAL, "the size of %s is out of range", TEXT_SHOW(read->path));
        state->mode |= S_IFREG;
        state->size = read->size;
        return hash_contents(cursor, &state->contents, error);
    case LAYER_SYMLINK:
        state->mode = S_IFLNK | ACCESSPERMS;
        state->size = strlen(entry->target);
        state->contents = content_hash_of_bytes(entry->target, state->size);
        return state->size ? 0 : error_set(error, EINVAL, "the link %s has no target", TEXT_SHOW(read->path));
    case LAYER_DIRECTORY:
        state->mode |= S_IFDIR;
        return 0;
    case LAYER_FIFO:
    case LAYER_DEVICE:
        state->mode |= archive_entry_filetype(header);
        entry->device = archive_entry_rdev(header);
        return 0;
    default:
        return 0;
    }
}

static int read_entries(struct layer *layer, uint64_t end, struct error *error)
{
    CLEANUP(layer_cursor_close) struct layer_cursor cursor;
    int err = open_range(&cursor, layer, 0, end, error);
    struct entry *last = NULL;
    while (!err && (err = layer_reader_next(&cursor.reader, &cursor.entry, error)) > 0) {
        struct entry *entry = arena_alloc(sizeof(*entry));
        entry->start = (uint64_t)archive_read_header_position(cursor.reader.archive);
        entry->end = end;
        if (last)
            last->end = entry->start;
        *(last ? &last->next : &layer->entries) = entry;
        last = entry;
        err = describe(&cursor, entry, error);
    }
    return err;
}

int layer_load(struct layer *layer, int fd, struct error *error)
{
    *layer = (struct layer){.fd = -1};
    if (fstat(fd, &layer->named) || S_ISDIR(layer->named.st_mode))
        return error_system(error, S_ISDIR(layer->named.st_mode) ? EISDIR : errno, "cannot read it");
    if (open_plain(layer, fd, error))
        return -error->code;
    if (fstat(layer->fd, &layer->plain))
        return error_system(error, errno, "cannot read it");
    uint64_t end;
    return read_frame(layer, &end, error) ?: read_entries(layer, end, error);
}

void layer_close(struct layer *layer)
{
    fd_close(&layer->fd);
}

int layer_check_unchanged(const struct layer *layer, struct error *error)
{
    struct stat now;
    if (fstat(layer->fd, &now) || now.st_size != layer->plain.st_size ||
        !same_time(now.st_mtim, layer->plain.st_mtim))
        return error_set(error, ESTALE, "the file of changes was written to meanwhile");
    return 0;
}

int layer_cursor_open(struct layer_cursor *cursor, const struct layer *layer, const struct entry *entry,
                      struct error *error)
{
    int result = open_range(cursor, layer, entry->start, entry->end, error)
                     ?: layer_reader_next(&cursor->reader, &cursor->entry, error);
    return result ? MIN(result, 0)
                  : error_set(error, ESTALE, "/%s is no longer in it", TEXT_SHOW(entry->path));
}

void layer_cursor_close(struct layer_cursor *cursor)
{
    layer_reader_close(&cursor->reader);
}

int layer_extract(const struct layer *layer, const struct entry *entry, int fd, struct error *error)
{
    CLEANUP(layer_cursor_close) struct layer_cursor cursor;
    return layer_cursor_open(&cursor, layer, entry, error)
               ?: layer_reader_copy(&cursor.reader, &cursor.entry, fd, error);
}
