/*
 * A running sandbox's files, as its guests see them. A session is a channel to the sentry's file service,
 * which acts through the VFS as one guest user, so permissions, path rules, read-only mounts, --disk and the
 * audit apply. No program runs in the sandbox. A session belongs to one thread at a time.
 *
 * Paths are the guest's, and a relative one starts at the sandbox's working directory. Calls return 0 or
 * -errno unless they say otherwise. The errno is that of the same system call, and the message names the
 * path. These three mean that the session is over: -ESRCH (the sandbox has ended or was rolled back),
 * -ETIMEDOUT (it does not answer) and -EPROTO. Names and targets are checked for their length and, in names,
 * for '/', "." and "..". They are otherwise a guest's bytes, to be escaped before they are shown.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"
#include "protocol/file_messages.h" /* for struct files_status and the flags */

struct sandbox;
struct files_session;

struct files_user {
    uid_t uid;
    gid_t gid;
    char home[PATH_MAX]; /* "/" if the sandbox's /etc/passwd names none */
};

/*
 * `user` is USER[:GROUP], by name or number, or NULL for the sandbox's own. A name that the sandbox's
 * /etc/passwd lacks gives -ENOENT. The session does not refer to `sandbox` afterwards.
 */
int files_begin(struct sandbox *sandbox, const char *user, struct files_session **out, struct error *error);
/* Gives the session the capabilities of the sandbox's root. What it makes is still its user's. */
int files_override_permissions(struct files_session *session, const struct sandbox *sandbox,
                               struct error *error);
/* Closes its files too, and drops those that files_commit() has not put in place. Accepts NULL. */
void files_end(struct files_session *session);

static inline void files_end_variable(struct files_session **session)
{
    files_end(*session);
}
#define AUTO_FILES CLEANUP(files_end_variable)

/* These results last as long as the session. An id that has no name gives its number. */
const struct files_user *files_user(struct files_session *session);
const char *files_user_name(struct files_session *session, uid_t uid);
const char *files_group_name(struct files_session *session, gid_t gid);

/* Takes FILES_FOLLOW. */
int files_stat(struct files_session *session, const char *path, unsigned flags, struct files_status *out,
               struct error *error);

struct files_entry {
    const char *path;   /* from the listed directory, as in "a/b" */
    const char *name;   /* the last part of `path` */
    const char *target; /* of a symlink, or NULL */
    struct files_status status;
    struct reader xattrs; /* for files_next_xattr() */
};

/*
 * As files_stat(). `out->path` is the absolute one without symlinks, or empty if that is too long. The
 * strings last until the session is used again.
 */
int files_describe(struct files_session *session, const char *path, unsigned flags, struct files_entry *out,
                   struct error *error);

/* From now on, entries carry the extended attributes whose names start with `prefix`, and that are text. */
int files_use_xattrs(struct files_session *session, const char *prefix, struct error *error);
/* Takes one, whose `name` lacks the prefix. False after the last. */
bool files_next_xattr(struct reader *xattrs, const char **name, const char **value);

/*
 * Calls `visit` for each entry down to `depth` levels below the directory, parents first and each directory's
 * names in byte order. It follows a symlink only at `path` itself, and shows a directory below that
 * as empty if it may not be read. `visit` must not use the session, except for the three functions on names
 * above. If it returns anything but 0, that is the result and the session is over.
 */
int files_list(struct files_session *session, const char *path, unsigned depth,
               int (*visit)(const struct files_entry *entry, void *context), void *context,
               struct error *error);

/*
 * A session has one open file at a time, which is a regular one: a directory gives -EISDIR, and a FIFO,
 * socket or device -EINVAL. Memory is bounded whatever the file's size.
 */

/* Opens a file for files_read(), following symlinks. `status` may be NULL. */
int files_open(struct files_session *session, const char *path, struct files_status *status,
               struct error *error);
/* Returns how many bytes it has read, which may be fewer than `size`; 0 at the end; or -errno. */
ssize_t files_read(struct files_session *session, uint64_t offset, void *data, size_t size,
                   struct error *error);
/*
 * Starts new contents for `path`, following symlinks, as open(O_CREAT | O_TRUNC) would, but the old contents
 * stay until files_commit(), unless the file can only be rewritten in place: it has several names, is a
 * mount point, or the user may not replace it. A file that exists keeps its mode and owner; a new one gets
 * `mode`. Takes FILES_PARENTS.
 */
int files_create(struct files_session *session, const char *path, mode_t mode, unsigned flags,
                 struct error *error);
/* Appends. It does not wait for the sentry, so a failure may show only in a later call of it or the commit.
 */
int files_write(struct files_session *session, const void *data, size_t size, struct error *error);
/* Puts the created file in place and closes it. `status` may be NULL. */
int files_commit(struct files_session *session, struct files_status *status, struct error *error);
/* The same, and replaces those of files_use_xattrs() by `xattrs`: names and values, each with its NUL. */
int files_commit_with_xattrs(struct files_session *session, const struct buffer *xattrs, struct error *error);
/* Closes the open file, if any. A created one is dropped. */
void files_close(struct files_session *session);

/* Takes FILES_PARENTS. Gives -EEXIST if `path` exists, whatever it is. */
int files_mkdir(struct files_session *session, const char *path, mode_t mode, unsigned flags,
                struct error *error);
/* Takes FILES_PARENTS, for `to`. */
int files_rename(struct files_session *session, const char *from, const char *to, unsigned flags,
                 struct error *error);
/* Removes a file, a symlink or an empty directory; with FILES_RECURSIVE, any directory. */
int files_remove(struct files_session *session, const char *path, unsigned flags, struct error *error);

struct files_event {
    uint32_t
        mask; /* IN_CREATE, IN_MODIFY, IN_ATTRIB, IN_DELETE, IN_MOVED_FROM or IN_MOVED_TO; and IN_ISDIR */
    char path[PATH_MAX]; /* from the watched directory */
};

/*
 * Watches a directory (else -ENOTDIR), and with FILES_RECURSIVE all below it, now and later. From then on the
 * session serves only files_next_event(). Returns a descriptor that stays the session's, or -errno.
 */
int files_watch(struct files_session *session, const char *path, unsigned flags, struct error *error);
/*
 * Never waits. Returns -EAGAIN if there is no event, after which the descriptor becomes readable when there
 * may be one. -EOVERFLOW or -ENOSPC means that events were lost, and ends the watch. The
 * removal of the watched directory itself has the path ".".
 */
int files_next_event(struct files_session *session, struct files_event *out, struct error *error);

/*
 * Writes to `fd` the layer (docs/changes.md) of what the sandbox has changed in its --cow directories, as of
 * one instant.
 */
int sandbox_export_changes(struct sandbox *sandbox, int fd, struct error *error);
