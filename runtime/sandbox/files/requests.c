/* The calls of files.h that are one request each. */
#include <errno.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/text.h"
#include "runtime/sandbox/files/session.h"
#include "runtime/sandbox/files/tree.h"

int files_describe(struct files_session *session, const char *path, unsigned flags, struct files_entry *out,
                   struct error *error)
{
    struct files_message answer;
    int err = files_ask(session, (struct files_message){FILES_STAT, flags, .name = path}, &answer, error);
    if (!err)
        *out = tree_describe(&answer, answer.name);
    return err;
}

int files_stat(struct files_session *session, const char *path, unsigned flags, struct files_status *out,
               struct error *error)
{
    struct files_entry entry;
    int err = files_describe(session, path, flags, &entry, error);
    if (!err)
        *out = entry.status;
    return err;
}

int files_use_xattrs(struct files_session *session, const char *prefix, struct error *error)
{
    return files_ask(session, (struct files_message){FILES_XATTRS, .text = prefix}, NULL, error);
}

static const char *take_string(struct reader *bytes)
{
    return reader_take(bytes, bytes->size ? strnlen((const char *)bytes->data, bytes->size) + 1 : 1);
}

bool files_next_xattr(struct reader *xattrs, const char **name, const char **value)
{
    *name = take_string(xattrs);
    *value = take_string(xattrs);
    return !xattrs->failed;
}

static int open_with(struct files_session *session, struct files_message request, struct files_status *status,
                     struct error *error)
{
    struct files_message answer;
    request.flags |= FILES_FOLLOW;
    session->written = 0;
    int err = files_resolve(session, request.name, session->open_path, error)
                  ?: files_ask(session, request, &answer, error);
    if (err == -EINVAL)
        return error_set(error, EINVAL, "%s is not a regular file", TEXT_SHOW(session->open_path));
    if (!err && status)
        *status = answer.status;
    return err;
}

int files_open(struct files_session *session, const char *path, struct files_status *status,
               struct error *error)
{
    return open_with(session, (struct files_message){FILES_OPEN, .name = path}, status, error);
}

ssize_t files_read(struct files_session *session, uint64_t offset, void *data, size_t size,
                   struct error *error)
{
    if (offset > INT64_MAX || size > INT64_MAX - offset)
        return files_path_error(error, EOVERFLOW, session->open_path, NULL);
    struct files_message reply = {FILES_READ, .number = offset, .status.size = size};
    size_t done = 0;
    int err = files_send(session, reply, error);
    while (!err && !(err = files_receive(session, &reply, error)) && reply.type != FILES_DONE) {
        if (reply.type != FILES_DATA || reply.number != offset + done || !reply.size ||
            reply.size > size - done)
            return files_session_fail(session, EPROTO, error);
        memcpy((char *)data + done, reply.data, reply.size);
        done += reply.size;
    }
    if (!err && reply.error)
        err = files_path_error(error, reply.error, session->open_path, NULL);
    return err ?: (ssize_t)done;
}

int files_create(struct files_session *session, const char *path, mode_t mode, unsigned flags,
                 struct error *error)
{
    return open_with(session, (struct files_message){FILES_CREATE, flags, .status.mode = mode, .name = path},
                     NULL, error);
}

int files_write(struct files_session *session, const void *data, size_t size, struct error *error)
{
    int err = 0;
    for (size_t done = 0, part; !err && done < size; done += part) {
        part = MIN(size - done, FILES_MAX_DATA_BYTES);
        const struct files_message record = {FILES_DATA, .number = session->written,
                                             .data = (const char *)data + done, .size = part};
        err = files_send_record(session, &record, error);
        session->written += part;
    }
    return err;
}

int files_commit(struct files_session *session, struct files_status *status, struct error *error)
{
    struct files_message answer;
    int err = files_ask(session, (struct files_message){.type = FILES_COMMIT}, &answer, error);
    if (!err && status)
        *status = answer.status;
    return err;
}

int files_commit_with_xattrs(struct files_session *session, const struct buffer *xattrs, struct error *error)
{
    return files_ask(session,
                     (struct files_message){FILES_COMMIT, .data = xattrs->data, .size = xattrs->size}, NULL,
                     error);
}

void files_close(struct files_session *session)
{
    files_ask(session, (struct files_message){.type = FILES_CLOSE}, NULL, &(struct error){0});
}

int files_mkdir(struct files_session *session, const char *path, mode_t mode, unsigned flags,
                struct error *error)
{
    return files_ask(session, (struct files_message){FILES_MKDIR, flags, .status.mode = mode, .name = path},
                     NULL, error);
}

int files_rename(struct files_session *session, const char *from, const char *to, unsigned flags,
                 struct error *error)
{
    char target[PATH_MAX];
    const struct files_message request = {FILES_RENAME, flags & FILES_PARENTS, .name = from, .text = target};
    int err = files_resolve(session, to, target, error);
    if (!err && (err = files_ask(session, request, NULL, error)) && !session->end.code)
        error_prefix(error, "cannot rename to %s", TEXT_SHOW(target));
    return err;
}

int files_remove(struct files_session *session, const char *path, unsigned flags, struct error *error)
{
    return files_ask(session, (struct files_message){FILES_REMOVE, flags & FILES_RECURSIVE, .name = path},
                     NULL, error);
}

int files_watch(struct files_session *session, const char *path, unsigned flags, struct error *error)
{
    const struct files_message request = {FILES_WATCH, flags | FILES_FOLLOW, .name = path};
    return files_ask(session, request, NULL, error) ?: session->channel;
}

static int take_event(struct files_session *session, const struct files_message *message,
                      struct files_event *out, struct error *error)
{
    if (message->type == FILES_DONE && message->error) {
        error_system(&session->end, message->error == EOVERFLOW ? EOVERFLOW : ENOSPC, "%s",
                     "the watch has ended, since events would be lost");
        return files_session_fail(session, session->end.code, error);
    }
    if (message->type != FILES_EVENT ||
        (strcmp(message->name, ".") != 0 && !tree_path_is_plain(message->name)))
        return files_session_fail(session, EPROTO, error);
    out->mask = (uint32_t)message->number & (IN_ALL_EVENTS | IN_ISDIR);
    memcpy(out->path, message->name, strlen(message->name) + 1);
    return 0;
}

int files_next_event(struct files_session *session, struct files_event *out, struct error *error)
{
    struct files_message message;
    int err = -session->end.code;
    for (bool received = false; !err;) {
        err = files_queue_take(&session->input, &message);
        if (!err && message.type != FILES_ALIVE)
            return take_event(session, &message, out, error);
        if (err == -EAGAIN && !received) {
            err = files_queue_receive(&session->input, session->channel);
            received = true;
        }
    }
    return err == -EAGAIN ? error_set(error, EAGAIN, "no event") : files_session_fail(session, -err, error);
}
