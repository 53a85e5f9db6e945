/* The file service's requests that send files and trees to the client. */
#include <errno.h>
#include <linux/magic.h>
#include <unistd.h>

#include "base/tar.h"
#include "sentry/fs/file_service/session.h"
#include "sentry/vfs/open.h"

/* A file in /proc or /sys has no size to go by, and is read to its end or this far. */
#define MAX_GENERATED_BYTES (64 * MIB)

/* One step's data. It is in the session's queue before another session gets a turn. */
static union {
    char bytes[FILES_MAX_DATA_BYTES];
    struct tar_extent extents[FILES_MAX_DATA_BYTES / sizeof(struct tar_extent)];
} chunk;

static void close_file(struct file_session *session)
{
    file_put(session->file);
    session->file = NULL;
}

static int open_regular(struct file_session *session, const struct path *path)
{
    mode_t mode = path->dentry->inode->mode;
    close_file(session);
    if (!S_ISREG(mode))
        return S_ISDIR(mode) ? -EISDIR : -EINVAL;
    return vfs_open(&session->caller, &(struct location){path, "", WALK_EMPTY}, O_RDONLY | O_NONBLOCK, 0,
                    &session->file);
}

int files_on_open(struct file_session *session)
{
    AUTO_PATH struct path path = {0};
    const struct location location = file_session_location(session, WALK_TO(AUDIT_READ));
    int err = walk(&session->caller, &location, &path);
    if (!err)
        err = open_regular(session, &path);
    return err ?: file_session_describe(session, &path, &session->answer);
}

/* Sends the next of the bytes from `at` to `end`. Returns STEP_AGAIN, 0 if there are no more, or -errno. */
static int send_bytes(struct file_session *session, uint64_t end)
{
    if (session->at >= end)
        return 0;
    struct io io = io_for_local(chunk.bytes, MIN(end - session->at, sizeof(chunk.bytes)));
    ssize_t size = file_read(&session->caller, session->file, &io, &(off_t){(off_t)session->at});
    if (size <= 0)
        return (int)size;
    file_session_send(
        session, (struct files_message){FILES_DATA, .number = session->at, .data = &chunk, .size = size});
    session->at += (size_t)size;
    return STEP_AGAIN;
}

static int send_range(struct file_session *session)
{
    return send_bytes(session, session->end);
}

int files_on_read(struct file_session *session)
{
    const struct files_message *request = &session->request;
    session->at = request->number;
    session->end = MIN(request->number + request->status.size, (uint64_t)INT64_MAX);
    session->step = send_range;
    return session->file ? STEP_AGAIN : -EBADF;
}

static bool has_stored_contents(const struct file *file)
{
    return file->ops->allocate;
}

/* The first extent with data from `at` on, cut at `end`. Its size is zero if there is none. */
static struct tar_extent find_extent(struct file *file, uint64_t at, uint64_t end)
{
    off_t data = at < end ? file->ops->seek(file, (off_t)at, SEEK_DATA) : -ENXIO;
    if (data == -ENXIO || (data >= 0 && (uint64_t)data >= end))
        return (struct tar_extent){end, 0};
    off_t hole = data < 0 ? data : file->ops->seek(file, data, SEEK_HOLE);
    uint64_t start = data < 0 ? at : (uint64_t)data;
    return (struct tar_extent){start, (hole <= data ? end : MIN((uint64_t)hole, end)) - start};
}

/* If the list has no room for them all, its last extent runs to the end of the file. */
static void map_holes(struct file_session *session, struct files_message *entry)
{
    uint64_t size = entry->status.size;
    size_t count = 0;
    for (uint64_t at = 0; at < size; count++) {
        struct tar_extent extent = {at, size - at};
        if (has_stored_contents(session->file))
            extent = find_extent(session->file, at, size);
        if (!extent.size)
            break;
        if (count == ARRAY_SIZE(chunk.extents) - 1)
            extent.size = size - extent.offset;
        chunk.extents[count] = extent;
        at = extent.offset + extent.size;
    }
    entry->data = &chunk;
    entry->size = count * sizeof(*chunk.extents);
}

static file_handler send_next_entry;

/* A file that grows meanwhile is sent as long as it was, and one that shrinks as long as it is. */
static int send_contents(struct file_session *session)
{
    if (session->at >= session->end_of_data && session->at < session->end) {
        struct tar_extent extent = find_extent(session->file, session->at, session->end);
        session->at = extent.offset;
        session->end_of_data = extent.offset + extent.size;
    }
    int result = send_bytes(session, session->end_of_data);
    if (result == STEP_AGAIN || result == FILE_BUSY)
        return result;
    session->sent.size = session->at;
    struct files_message end = {FILES_END_FILE, .error = -result, .status = session->sent};
    file_session_attach_acls(session, &session->file->path, &end);
    file_session_send(session, end);
    close_file(session);
    session->step = send_next_entry;
    return STEP_AGAIN;
}

static int begin_contents(struct file_session *session, struct files_message *entry)
{
    int err = open_regular(session, &session->walker.current);
    if (err)
        return err;
    bool stored = has_stored_contents(session->file);
    bool may_have_holes = stored && session->file->inode->blocks * 512 < entry->status.size;
    session->sent = entry->status;
    session->at = 0;
    session->end = stored ? entry->status.size : MAX_GENERATED_BYTES;
    session->end_of_data = may_have_holes ? 0 : session->end;
    if (session->request.flags & FILES_MAP_HOLES && may_have_holes) {
        map_holes(session, entry);
    } else if (session->request.flags & FILES_MAP_HOLES) {
        chunk.extents[0] = (struct tar_extent){0, entry->status.size};
        entry->data = &chunk;
        entry->size = entry->status.size ? sizeof(*chunk.extents) : 0;
    }
    session->step = send_contents;
    return 0;
}

static int prepare_non_directory(struct file_session *session, struct files_message *entry)
{
    const char *first_name = hard_links_find(&session->links, &entry->status);
    if (first_name) {
        entry->flags |= FILES_HARD_LINK;
        entry->text = first_name;
        return 0;
    }
    int err = S_ISREG(entry->status.mode) ? begin_contents(session, entry) : 0;
    /* Without the memory, the file's other names are sent as files of their own. */
    if (!err)
        hard_links_add(&session->links, &entry->status, buffer_text(&session->walker.path));
    return err;
}

/* A copy of a tree has the mount points of /proc and its like, and nothing of what they generate. */
static bool is_generated_mount(const struct path *path)
{
    const struct filesystem *fs = path->dentry->inode->fs;
    return path->dentry == path->mount->root && !fs->host_backed &&
           (fs->magic == PROC_SUPER_MAGIC || fs->magic == SYSFS_MAGIC || fs->magic == DEVPTS_SUPER_MAGIC);
}

static void send_directory(struct file_session *session, struct files_message entry)
{
    struct walker *walker = &session->walker;
    bool enters =
        walker->depth < session->request.number &&
        !(walker->depth && session->request.flags & FILES_CONTENTS && is_generated_mount(&walker->current));
    int err = enters ? walker_enter(&session->caller, walker) : 0;
    file_session_send(session, entry);
    if (err || !enters)
        file_session_send(session,
                          (struct files_message){FILES_END_DIRECTORY, .error = -err, .status = entry.status});
}

/* Returns 0, or the -errno for which nothing of the walker's current entry is sent. */
static int send_entry(struct file_session *session)
{
    const struct walker *walker = &session->walker;
    struct files_message entry = {FILES_ENTRY, .name = walker->name};
    int err = walker->path.size >= PATH_MAX ? -ENAMETOOLONG : walker->err;
    if (!err)
        err = file_session_describe(session, &walker->current, &entry);
    if (!err && S_ISDIR(entry.status.mode)) {
        send_directory(session, entry);
        return 0;
    }
    if (!err && session->request.flags & FILES_CONTENTS)
        err = prepare_non_directory(session, &entry);
    if (!err)
        file_session_send(session, entry);
    return err;
}

static int send_next_entry(struct file_session *session)
{
    struct walker *walker = &session->walker;
    int event = walker_next(&session->caller, walker);
    if (event < 0 || event == WALKER_END)
        return MIN(event, 0);
    if (event == WALKER_LEAVE) {
        struct files_message end = {.type = FILES_END_DIRECTORY};
        if (file_session_describe(session, &walker->current, &end))
            end.flags = FILES_KEEP;
        else if (session->request.flags & FILES_CONTENTS)
            file_session_attach_acls(session, &walker->current, &end);
        file_session_send(session, end);
        return STEP_AGAIN;
    }
    int err = send_entry(session);
    if (err && err != -ENOENT)
        file_session_send(session,
                          (struct files_message){FILES_PROBLEM, .error = -err, .name = walker->name});
    return STEP_AGAIN;
}

int files_on_get(struct file_session *session)
{
    AUTO_PATH struct path top = {0};
    const struct location location = file_session_location(session, WALK_TO(AUDIT_READ));
    session->step = send_next_entry;
    int err = walk(&session->caller, &location, &top);
    if (!err)
        err = walker_begin(&session->walker, &top, "");
    return err ?: send_entry(session) ?: STEP_AGAIN;
}
