#include "runtime/sandbox/copy/host_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/acl.h"
#include "base/disk_space.h"
#include "base/fd.h"
#include "base/untrusted_acl.h"
#include "protocol/snapshot/format.h"
#include "runtime/sandbox/files/session.h"

/* A copy of this size may go into the disk's reserve. The disk is also measured again after each such part.
 */
#define MIN_ROOM (64 * MIB)
/* What an entry is taken to cost, whatever it holds. */
#define ENTRY_BYTES (4 * KIB)

static int current_directory(const struct host_writer *writer)
{
    return writer->depth ? writer->directory : writer->place->directory;
}

static int take_room(struct host_writer *writer, uint64_t bytes)
{
    struct statfs status;
    bytes = ROUND_UP(bytes, ENTRY_BYTES);
    if (bytes > writer->room && !fstatfs(current_directory(writer), &status))
        writer->room = MIN(disk_space_above_reserve(&status), MIN_ROOM);
    if (bytes > writer->room)
        return -ENOSPC;
    writer->room -= bytes;
    return 0;
}

/* A file system such as FAT has no modes to set. */
static int set_attributes(struct host_writer *writer, int fd, const struct files_message *end)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, end->status.modified};
    mode_t mode = end->status.mode & (ACCESSPERMS | S_ISVTX);
    struct reader acls = READER_INIT(end->data, end->size);
    for (struct snapshot_xattr acl; snapshot_next_xattr(&acls, &acl) && acl_is_attribute(acl.name);) {
        int whole = untrusted_acl_apply(fd, acl.name, acl.value, acl.size, &mode);
        if (whole < 0)
            return whole;
        writer->reduced_acls += !whole;
    }
    if (fchmod(fd, mode) && errno != EPERM && errno != EOPNOTSUPP)
        return -errno;
    return futimens(fd, times) && errno != EPERM ? -errno : 0;
}

static int begin_directory(struct host_writer *writer, const char *name)
{
    bool made = !mkdirat(current_directory(writer), name, S_IRWXU);
    if (!made && errno != EEXIST)
        return -errno;
    AUTO_CLOSE int fd =
        openat(current_directory(writer), name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 ||
        (!writer->depth && (fstat(fd, &status) || (writer->top = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)))
        return -errno;
    if (!writer->depth)
        writer->top_status = (struct files_status){S_IFDIR, .device = status.st_dev, .inode = status.st_ino};
    fd_close(&writer->directory);
    writer->directory = fd_take(&fd);
    writer->made[writer->depth++] = made;
    return 0;
}

static size_t parent_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

static int end_directory(struct host_writer *writer, const struct files_message *record, const char *path)
{
    int err = 0;
    if (writer->made[--writer->depth] && !(record->flags & FILES_KEEP)) {
        AUTO_CLOSE int fd = openat(writer->directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        err = fd < 0 ? -errno : set_attributes(writer, fd, record);
    }
    fd_close(&writer->directory);
    if (err || !writer->depth)
        return err;
    writer->directory = host_directory_open(writer->top, path, parent_length(path));
    return MIN(writer->directory, 0);
}

/* Makes the entry at the name `interim`. Returns 0 or -errno. */
static int make(struct host_writer *writer, const struct files_message *entry)
{
    int directory = current_directory(writer);
    const char *name = writer->interim;
    if (entry->flags & FILES_HARD_LINK) {
        AUTO_CLOSE int from = host_directory_open(writer->top, entry->text, parent_length(entry->text));
        return from < 0 ? from : (int)errno_result(linkat(from, basename(entry->text), directory, name, 0));
    }
    if (S_ISREG(entry->status.mode)) {
        writer->file = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        writer->end_of_data = 0;
        return writer->file < 0 ? -errno : 0;
    }
    if (S_ISLNK(entry->status.mode) ? symlinkat(entry->text, directory, name)
                                    : mkfifoat(directory, name, entry->status.mode & ACCESSPERMS))
        return -errno;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry->status.modified};
    utimensat(directory, name, times, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int put_in_place(const struct host_writer *writer, bool is_hard_link)
{
    int directory = current_directory(writer);
    if (!strcmp(writer->interim, writer->name))
        return 0;
    int err = (int)errno_result(renameat(directory, writer->interim, directory, writer->name));
    /* Renaming one name of a file over another does nothing. */
    if (err || is_hard_link)
        unlinkat(directory, writer->interim, 0);
    return err;
}

static int begin_entry(struct host_writer *writer, const struct files_message *entry)
{
    const char *name = writer->depth ? entry->name : writer->place->name;
    int err = take_room(writer, ENTRY_BYTES);
    if (err || S_ISDIR(entry->status.mode))
        return err ?: begin_directory(writer, name);
    snprintf(writer->name, sizeof(writer->name), "%s", name);
    snprintf(writer->interim, sizeof(writer->interim), "%s", name);
    err = make(writer, entry);
    if (err == -EEXIST) {
        uint64_t random = 0;
        if (getrandom(&random, sizeof(random), 0) < 0)
            return -errno;
        snprintf(writer->interim, sizeof(writer->interim), FILES_DRAFT_PREFIX "%016" PRIx64, random);
        err = make(writer, entry);
    }
    return err || writer->file >= 0 ? err : put_in_place(writer, entry->flags & FILES_HARD_LINK);
}

static int write_data(struct host_writer *writer, const struct files_message *record)
{
    int err = take_room(writer, record->size);
    if (!err && record->number != writer->end_of_data &&
        lseek(writer->file, (off_t)record->number, SEEK_SET) < 0)
        return -errno;
    writer->end_of_data = record->number + record->size;
    return err ?: fd_write_all(writer->file, record->data, record->size);
}

static void drop_file(struct host_writer *writer)
{
    if (writer->file >= 0)
        unlinkat(current_directory(writer), writer->interim, 0);
    fd_close(&writer->file);
}

static int end_file(struct host_writer *writer, const struct files_message *record)
{
    if (record->error) {
        drop_file(writer);
        return 0;
    }
    if (record->status.size != writer->end_of_data && ftruncate(writer->file, (off_t)record->status.size))
        return -errno;
    int err = set_attributes(writer, writer->file, record);
    if (err)
        return err;
    /* A network file system may report a full disk only now. */
    if (!close(fd_take(&writer->file)))
        return put_in_place(writer, false);
    err = -errno;
    unlinkat(current_directory(writer), writer->interim, 0);
    return err;
}

static int explain(const struct host_writer *writer, int err, const struct files_message *record,
                   const char *path, struct error *error)
{
    files_path_error(error, -err, writer->shown, path);
    if (record->type == FILES_ENTRY && S_ISDIR(record->status.mode) && err == -ENOTDIR)
        return error_prefix(error, "cannot replace a file or a link with a folder");
    return err == -EISDIR ? error_prefix(error, "cannot replace a folder with a file") : -error->code;
}

static int take(struct tree_sink *sink, const struct files_message *record, const char *path,
                struct error *error)
{
    struct host_writer *writer = container_of(sink, struct host_writer, sink);
    int err = record->type == FILES_ENTRY      ? begin_entry(writer, record)
              : record->type == FILES_DATA     ? write_data(writer, record)
              : record->type == FILES_END_FILE ? end_file(writer, record)
                                               : end_directory(writer, record, path);
    return err ? explain(writer, err, record, path, error) : 0;
}

void host_writer_init(struct host_writer *writer, const struct host_place *place, const char *shown)
{
    *writer =
        (struct host_writer){{take}, place, shown, .top = -1, .directory = -1, .file = -1, .room = MIN_ROOM};
}

void host_writer_end(struct host_writer *writer)
{
    drop_file(writer);
    fd_close(&writer->directory);
    fd_close(&writer->top);
}
