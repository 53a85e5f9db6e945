#include "rootfs-tools/layer_reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/tar.h"
#include "base/text.h"

int layer_path_clean(const char *path, char *out, size_t size)
{
    char *end = out;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && !strncmp(path, "..", length))
            return -EINVAL;
        if (length == 1 && *path == '.')
            continue;
        if (end != out)
            *end++ = '/';
        if ((size_t)(end - out) + length >= size)
            return -ENAMETOOLONG;
        end = mempcpy(end, path, length);
    }
    *end = '\0';
    return 0;
}

bool layer_path_has_long_name(const char *path)
{
    for (size_t length; *(path += strspn(path, "/")); path += length)
        if ((length = strcspn(path, "/")) > NAME_MAX)
            return true;
    return false;
}

const char *layer_path_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    if (strncmp(path, directory, length) != 0 || (length && path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

static int fail(const struct layer_reader *reader, struct error *error)
{
    const char *why = archive_error_string(reader->archive);
    return error_set(error, EINVAL, "not a whole tar archive: %s", TEXT_SHOW(why ? why : "it is damaged"));
}

static la_ssize_t read_source(struct archive *archive, void *context, const void **bytes)
{
    struct layer_reader *reader = context;
    ssize_t size = reader->source(reader->context, bytes);
    reader->exhausted |= !size;
    if (size >= 0)
        return size;
    archive_set_error(archive, (int)-size, "%s", strerror((int)-size));
    return -1;
}

int layer_reader_open(struct layer_reader *reader, layer_source *source, void *context, struct error *error)
{
    *reader = (struct layer_reader){.archive = archive_read_new(), .source = source, .context = context};
    if (!reader->archive)
        return error_set(error, ENOMEM, "out of memory");
    archive_read_support_format_tar(reader->archive);
    return archive_read_open(reader->archive, reader, NULL, read_source, NULL) ? fail(reader, error) : 0;
}

void layer_reader_close(struct layer_reader *reader)
{
    archive_read_free(reader->archive);
    reader->archive = NULL;
}

static int take_path(const struct layer_reader *reader, const char *path, char *out, struct error *error)
{
    int err = layer_path_clean(path ? path : "", out, reader->version_2 ? LAYER_PATH_BYTES : PATH_MAX);
    if (err == -EINVAL)
        return error_set(error, EINVAL, "the path %s has \"..\" in it", TEXT_SHOW(path));
    return err ? error_system(error, -err, "%s", TEXT_SHOW(path)) : 0;
}

/* After a whiteout's prefix is off, since a name of the greatest length can have one. */
static int finish_path(const struct layer_reader *reader, char *path, struct error *error)
{
    if (reader->version_2)
        changes_unescape_path(path);
    return layer_path_has_long_name(path) ? error_system(error, ENAMETOOLONG, "%s", TEXT_SHOW(path)) : 0;
}

static int take_removal(struct layer_entry *entry, char *name, struct error *error)
{
    const char *removed = name + strlen(CHANGES_WHITEOUT);
    if (!strcmp(name, CHANGES_OPAQUE)) {
        entry->kind = LAYER_OPAQUE;
        name[name == entry->path ? 0 : -1] = '\0';
        return 0;
    }
    if (!*removed || !strcmp(removed, ".") || !strcmp(removed, ".."))
        return error_set(error, EINVAL, "the whiteout %s names no file", TEXT_SHOW(entry->path));
    entry->kind = LAYER_REMOVAL;
    memmove(name, removed, strlen(removed) + 1);
    return 0;
}

/* Returns a layer_kind, or -1 for a hard link to nothing, which has no type either. */
static int kind_of(struct archive_entry *header)
{
    const char *linked = archive_entry_hardlink(header);
    if (linked)
        return *linked ? LAYER_HARD_LINK : -1;
    const char *path = archive_entry_pathname(header), *slash = path ? strrchr(path, '/') : NULL;
    switch (archive_entry_filetype(header)) {
    case AE_IFREG:
        /* The old way to write a directory, which libarchive misses if it has warned of the name. */
        return slash && !slash[1] ? LAYER_DIRECTORY : LAYER_FILE;
    case AE_IFDIR:
        return LAYER_DIRECTORY;
    case AE_IFLNK:
        return LAYER_SYMLINK;
    case AE_IFIFO:
        return LAYER_FIFO;
    case AE_IFCHR:
    case AE_IFBLK:
        return LAYER_DEVICE;
    default:
        return -1;
    }
}

/* libarchive gives the sign of a pax time to the seconds alone. Between -1 and 0 it is lost for good. */
static struct timespec time_of(struct archive_entry *header)
{
    struct timespec time = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)};
    if (time.tv_sec < 0 && time.tv_sec > INT64_MIN && time.tv_nsec)
        return (struct timespec){time.tv_sec - 1, SECOND - time.tv_nsec};
    return time;
}

static int describe(struct layer_reader *reader, struct layer_entry *entry, struct error *error)
{
    struct archive_entry *header = reader->header;
    const char *linked = archive_entry_hardlink(header), *target = archive_entry_symlink(header);
    int kind = kind_of(header);
    entry->kind = kind < 0 ? LAYER_DEVICE : (enum layer_kind)kind;
    entry->mode = archive_entry_perm(header) & ALLPERMS;
    entry->size = (uint64_t)archive_entry_size(header);
    entry->modified = time_of(header);
    *entry->target = '\0';
    int err = take_path(reader, archive_entry_pathname(header), entry->path, error);
    if (err)
        return err;
    char *name = basename(entry->path);
    if (!reader->no_whiteouts && !strncmp(name, CHANGES_WHITEOUT, strlen(CHANGES_WHITEOUT)))
        return take_removal(entry, name, error) ?: finish_path(reader, entry->path, error);
    if (kind < 0)
        return error_set(error, EINVAL, "the link %s has no target", TEXT_SHOW(entry->path));
    if (!*name && entry->kind != LAYER_DIRECTORY)
        return error_set(error, EINVAL, "a file in it has no name");
    if (linked)
        err = take_path(reader, linked, entry->target, error) ?: finish_path(reader, entry->target, error);
    else if (snprintf(entry->target, PATH_MAX, "%s", target ? target : "") >= PATH_MAX)
        return error_system(error, ENAMETOOLONG, "the target of %s", TEXT_SHOW(entry->path));
    return err ?: finish_path(reader, entry->path, error);
}

/*
 * libarchive takes the end of the input for the end of the archive, even right after a global header. It has
 * then consumed no block, or that header's. After a block of zeros it looks for one more, and no further,
 * and ends the archive even if it finds another kind of block, which it leaves unconsumed.
 */
static int check_end(const struct layer_reader *reader, struct error *error)
{
    int64_t ending = archive_filter_bytes(reader->archive, 0) - archive_read_header_position(reader->archive);
    bool lone_block = ending == (int64_t)TAR_BLOCK_BYTES;
    if (lone_block && !reader->exhausted)
        return error_set(error, EINVAL, "not a whole tar archive: it goes on after a lone block of zeros");
    if (!lone_block && reader->exhausted && !reader->end_optional)
        return error_set(error, EINVAL, "not a whole tar archive: its end is missing");
    return 0;
}

/*
 * libarchive warns of a name that it cannot convert to the locale's encoding, and then keeps the bytes. It
 * also only warns of a damaged pax header, and then gives the name cut short. Only the text tells the two
 * apart: the errno is EILSEQ or EFTYPE for both, as the headers of libarchive's own build had it.
 */
static bool is_conversion_warning(struct archive *archive)
{
    return strstr(archive_error_string(archive) ?: "", " can't be converted from ");
}

int layer_reader_next(struct layer_reader *reader, struct layer_entry *entry, struct error *error)
{
    int result = archive_read_next_header(reader->archive, &reader->header);
    if (result == ARCHIVE_EOF)
        return check_end(reader, error);
    if (result != ARCHIVE_OK && (result != ARCHIVE_WARN || !is_conversion_warning(reader->archive)))
        return fail(reader, error);
    int err = describe(reader, entry, error);
    return err ? err : 1;
}

int layer_reader_next_run(struct layer_reader *reader, const struct layer_entry *entry, struct reader *bytes,
                          uint64_t *offset, struct error *error)
{
    const void *data;
    size_t size;
    la_int64_t start;
    int result = archive_read_data_block(reader->archive, &data, &size, &start);
    if (result != ARCHIVE_OK)
        return result == ARCHIVE_EOF ? 0 : fail(reader, error);
    /* libarchive takes a sparse file's map on trust. */
    if (size > entry->size || (uint64_t)start > entry->size - size)
        return error_set(error, EINVAL, "%s has data beyond its size", TEXT_SHOW(entry->path));
    *bytes = READER_INIT(data, size);
    *offset = (uint64_t)start;
    return 1;
}

int layer_reader_copy(struct layer_reader *reader, const struct layer_entry *entry, int fd,
                      struct error *error)
{
    int err = (int)errno_result(ftruncate(fd, (off_t)entry->size));
    while (!err) {
        struct reader bytes = {0};
        uint64_t offset = 0;
        int result = layer_reader_next_run(reader, entry, &bytes, &offset, error);
        if (result <= 0)
            return result;
        err = lseek(fd, (off_t)offset, SEEK_SET) < 0 ? -errno : fd_write_all(fd, bytes.data, bytes.size);
    }
    return error_system(error, -err, "%s", TEXT_SHOW(entry->path));
}

bool layer_reader_next_xattr(struct layer_reader *reader, struct layer_xattr *xattr)
{
    const char *previous = xattr->name;
    if (!previous)
        archive_entry_xattr_reset(reader->header);
    /* bsdtar writes each in two spellings, and both are given. */
    while (!archive_entry_xattr_next(reader->header, &xattr->name, &xattr->value, &xattr->size))
        if (!previous || strcmp(xattr->name, previous) != 0)
            return true;
    return false;
}
