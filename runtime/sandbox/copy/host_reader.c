#include "runtime/sandbox/copy/host_reader.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/fd.h"
#include "base/memory.h"
#include "protocol/hard_links.h"
#include "protocol/snapshot/format.h"
#include "runtime/sandbox/files/session.h"

/* A directory that is being read. Only the innermost is open, so that depth costs no descriptors. */
struct level {
    struct level *outer;
    struct files_status status;
    size_t length; /* of its path */
    struct buffer names;
    size_t next_name;
    struct buffer acls;
};

struct host_reader {
    struct tree_sink *sink;
    struct error *error;
    int top, directory;
    struct level *level;
    struct hard_links links;
    char path[PATH_MAX + NAME_MAX + 1];
    _Alignas(struct dirent64) char chunk[FILES_MAX_DATA_BYTES];
};

static int emit(struct host_reader *reader, struct files_message record)
{
    record.name = record.name ?: "";
    record.text = record.text ?: "";
    return reader->sink->take(reader->sink, &record, reader->path, reader->error);
}

static struct files_status status_of(const struct stat *status)
{
    return (struct files_status){status->st_mode, status->st_uid, status->st_gid, (uint32_t)status->st_nlink,
                                 status->st_size, status->st_dev, status->st_ino, status->st_mtim};
}

/* Uses the reader's chunk. */
static void append_acl(struct host_reader *reader, int fd, const char *name, struct buffer *out)
{
    ssize_t size = fgetxattr(fd, name, NULL, 0);
    if (size > 0 && (size = fgetxattr(fd, name, reader->chunk, sizeof(reader->chunk))) > 0)
        snapshot_append_xattr(out, (struct snapshot_xattr){name, reader->chunk, (size_t)size});
}

/* Sets `*at` and `*end` to the next extent with data. Where holes cannot be found, all of it has data. */
static void find_extent(int fd, off_t size, off_t *at, off_t *end)
{
    off_t data = lseek(fd, *at, SEEK_DATA);
    if (data >= 0 || errno == ENXIO)
        *at = data < 0 ? size : MIN(data, size);
    off_t hole = data < 0 ? size : lseek(fd, data, SEEK_HOLE);
    *end = hole > *at ? MIN(hole, size) : size;
}

/* A file that claims to be empty is read to its end, since it may be generated, as those in /proc are. */
static int send_contents(struct host_reader *reader, int fd, const struct stat *status)
{
    AUTO_BUFFER struct buffer acls = BUFFER_INIT(FILES_MAX_DATA_BYTES);
    append_acl(reader, fd, ACL_ACCESS_NAME, &acls);
    struct files_message last = {FILES_END_FILE, .status = status_of(status), .data = acls.data,
                                 .size = acls.size};
    off_t size = status->st_size ?: (off_t)(64 * MIB), at = 0;
    off_t end = status->st_blocks * 512 < status->st_size ? 0 : size;
    for (;;) {
        if (at == end && at < size)
            find_extent(fd, size, &at, &end);
        ssize_t taken =
            at < end ? pread(fd, reader->chunk, MIN((size_t)(end - at), sizeof(reader->chunk)), at) : 0;
        if (taken <= 0) {
            last.error = taken ? errno : 0;
            last.status.size = (uint64_t)at;
            return emit(reader, last);
        }
        int err = emit(reader, (struct files_message){FILES_DATA, .number = (uint64_t)at,
                                                      .data = reader->chunk, .size = (size_t)taken});
        if (err)
            return err;
        at += taken;
    }
}

static int list_names(int directory, struct buffer *names, char *records, size_t capacity)
{
    for (ssize_t size; (size = getdents64(directory, records, capacity));) {
        if (size < 0)
            return -errno;
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(records + at);
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                buffer_append(names, entry->d_name, strlen(entry->d_name) + 1);
            at += entry->d_reclen;
        }
    }
    return names->failed ? -ENOMEM : 0;
}

/* The functions that read one entry return 0, the sink's -errno, or the errno for which it is left out. */
static int enter_directory(struct host_reader *reader, const char *name, struct files_message entry)
{
    AUTO_CLOSE int fd = openat(reader->directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(GIB);
    int err = list_names(fd, &names, reader->chunk, sizeof(reader->chunk));
    if (!err && !reader->level && (reader->top = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return errno;
    struct level *level = err ? NULL : memory_alloc(sizeof(*level));
    if (!level)
        return err ? -err : ENOMEM;
    *level = (struct level){reader->level, entry.status, strlen(reader->path), .names = names};
    names = BUFFER_INIT(0);
    level->acls = BUFFER_INIT(FILES_MAX_DATA_BYTES);
    append_acl(reader, fd, ACL_ACCESS_NAME, &level->acls);
    append_acl(reader, fd, ACL_DEFAULT_NAME, &level->acls);
    reader->level = level;
    fd_close(&reader->directory);
    reader->directory = fd_take(&fd);
    entry.flags = FILES_ON_HOST;
    return emit(reader, entry);
}

/* The name may have become a FIFO, whose open would wait, or anything else. */
static int read_regular(struct host_reader *reader, const char *name, struct files_message entry)
{
    AUTO_CLOSE int fd =
        openat(reader->directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return errno;
    if (!S_ISREG(status.st_mode))
        return ESTALE;
    entry.status = status_of(&status);
    return emit(reader, entry) ?: send_contents(reader, fd, &status);
}

static int read_entry(struct host_reader *reader, const char *name)
{
    struct stat status;
    char target[PATH_MAX] = "";
    if (strlen(reader->path) >= PATH_MAX)
        return ENAMETOOLONG;
    if (fstatat(reader->directory, name, &status, AT_SYMLINK_NOFOLLOW) ||
        (S_ISLNK(status.st_mode) && readlinkat(reader->directory, name, target, sizeof(target) - 1) < 0))
        return errno;
    struct files_message entry = {FILES_ENTRY, .status = status_of(&status),
                                  .name = reader->level ? name : "", .text = target};
    if (S_ISDIR(status.st_mode))
        return enter_directory(reader, name, entry);
    const char *first_name = hard_links_find(&reader->links, &entry.status);
    if (first_name) {
        entry.flags = FILES_HARD_LINK;
        entry.text = first_name;
        return emit(reader, entry);
    }
    int result = S_ISREG(status.st_mode) ? read_regular(reader, name, entry) : emit(reader, entry);
    if (!result)
        hard_links_add(&reader->links, &entry.status, reader->path);
    return result;
}

static void pop_level(struct host_reader *reader)
{
    struct level *level = reader->level;
    reader->level = level->outer;
    buffer_free(&level->names);
    buffer_free(&level->acls);
    memory_free(level);
}

static int leave_directory(struct host_reader *reader, const char *shown)
{
    reader->path[reader->level->length] = '\0';
    int err = emit(reader, (struct files_message){FILES_END_DIRECTORY, .status = reader->level->status,
                                                  .data = reader->level->acls.data,
                                                  .size = reader->level->acls.size});
    pop_level(reader);
    if (err || !reader->level)
        return err;
    fd_close(&reader->directory);
    reader->directory = host_directory_open(reader->top, reader->path, reader->level->length);
    reader->path[reader->level->length] = '\0';
    return reader->directory < 0 ? files_path_error(reader->error, -reader->directory, shown, reader->path)
                                 : 0;
}

static int read_next(struct host_reader *reader)
{
    struct level *level = reader->level;
    const char *name = level->names.data + level->next_name;
    level->next_name += strlen(name) + 1;
    char *end = reader->path + level->length;
    if (level->length)
        *end++ = '/';
    memcpy(end, name, strlen(name) + 1);
    int result = read_entry(reader, name);
    if (result <= 0 || result == ENOENT)
        return MIN(result, 0);
    return emit(reader, (struct files_message){FILES_PROBLEM, .error = result, .name = name});
}

int host_tree_read(const struct host_place *top, const char *shown, struct tree_sink *sink,
                   struct error *error)
{
    AUTO_FREE struct host_reader *reader = memory_alloc(sizeof(*reader));
    if (!reader)
        return error_set(error, ENOMEM, "out of memory");
    reader->sink = sink;
    reader->error = error;
    reader->top = -1;
    reader->directory = fcntl(top->directory, F_DUPFD_CLOEXEC, 0);
    int err = reader->directory < 0 ? errno : read_entry(reader, top->name);
    if (err > 0)
        err = files_path_error(error, err, shown, NULL);
    while (!err && reader->level)
        err = reader->level->next_name < reader->level->names.size ? read_next(reader)
                                                                   : leave_directory(reader, shown);
    while (reader->level)
        pop_level(reader);
    hard_links_free(&reader->links);
    fd_close(&reader->directory);
    fd_close(&reader->top);
    return err;
}
