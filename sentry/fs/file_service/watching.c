/*
 * FILES_WATCH, on an inotify instance of the session's own. For a recursive watch, each directory that turns
 * up is walked and watched, and what is in it already is reported as created.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/fs/file_service/session.h"
#include "sentry/fs/notify/inotify.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/permission.h"

#define REPORTED (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)

struct watched_directory {
    struct map_node node;
    struct list link;
    int number;
    char path[]; /* from the top */
};

struct tree_watch {
    struct file *inotify;
    struct map by_number;
    struct list directories;
    bool answered;
    uint32_t draft_cookie; /* of the last rename of a draft */
    struct reader unread;  /* of `events` */
    _Alignas(struct inotify_event) char events[4 * KIB];
};

static struct watched_directory *find_directory(const struct tree_watch *watch, int number)
{
    return map_first(&watch->by_number, hash_number((uint64_t)number), struct watched_directory, node);
}

static void forget_directory(struct tree_watch *watch, struct watched_directory *directory)
{
    map_remove(&watch->by_number, &directory->node);
    list_remove(&directory->link);
    memory_free(directory);
}

void tree_watch_free(struct tree_watch *watch)
{
    if (!watch)
        return;
    list_for_each_safe (directory, &watch->directories, struct watched_directory, link)
        forget_directory(watch, directory);
    map_destroy(&watch->by_number);
    file_put(watch->inotify);
    memory_free(watch);
}

/* Watches the walker's current entry, a directory, and enters it if the watch is recursive. */
static int watch_current(struct file_session *session)
{
    struct tree_watch *watch = session->watch;
    struct walker *walker = &session->walker;
    if (denial_is_active() && denial_covers((struct place){&walker->current, NULL}))
        return -EACCES;
    int number = permission_check(&session->caller, walker->current.dentry, R_OK)
                     ?: inotify_watch(watch->inotify, &walker->current, REPORTED);
    if (number < 0)
        return number;
    struct watched_directory *directory = find_directory(watch, number);
    if (directory)
        forget_directory(watch, directory);
    directory = memory_alloc(sizeof(*directory) + walker->path.size + 1);
    if (!directory)
        return -ENOMEM;
    directory->number = number;
    memcpy(directory->path, buffer_text(&walker->path), walker->path.size);
    map_insert(&watch->by_number, &directory->node, hash_number((uint64_t)number));
    list_append(&watch->directories, &directory->link);
    return session->request.flags & FILES_RECURSIVE ? walker_enter(&session->caller, walker) : 0;
}

/* A directory below the top that has gone, or that the caller may not read, is just not watched. */
static int only_shortage(int err)
{
    return err == -ENOMEM || err == -ENOSPC || err == -ENFILE ? err : 0;
}

static void report(struct file_session *session, uint32_t mask, const char *path)
{
    file_session_send(session, (struct files_message){FILES_EVENT, .number = mask, .name = path});
}

static bool is_draft(const char *name)
{
    return !strncmp(name, FILES_DRAFT_PREFIX, strlen(FILES_DRAFT_PREFIX));
}

static int scan_next(struct file_session *session)
{
    struct walker *walker = &session->walker;
    int event = walker_next(&session->caller, walker);
    if (event != WALKER_ENTRY || walker->err || walker->path.size >= PATH_MAX)
        return MIN(event, 0);
    bool is_directory = S_ISDIR(walker->current.dentry->inode->mode);
    if (session->watch->answered && !is_draft(walker->name))
        report(session, IN_CREATE | (is_directory ? IN_ISDIR : 0), buffer_text(&walker->path));
    return is_directory ? only_shortage(watch_current(session)) : 0;
}

/* Starts a walk at the directory `path`, from the top. */
static int begin_scan(struct file_session *session, const char *path)
{
    AUTO_PATH struct path top = {0}, found = {0};
    const struct location location = file_session_location(session, WALK_DIRECTORY | WALK_TO(AUDIT_READ));
    const struct location below = {&top, path,
                                   WALK_EMPTY | WALK_DIRECTORY | WALK_NO_SYMLINKS | WALK_ATTRIBUTES};
    walker_end(&session->walker);
    int err = walk(&session->caller, &location, &top) ?: walk(&session->caller, &below, &found);
    if (!err)
        err = walker_begin(&session->walker, &found, path);
    return err ?: watch_current(session);
}

static void unwatch_below(struct tree_watch *watch, const char *path)
{
    size_t length = strlen(path);
    list_for_each_safe (directory, &watch->directories, struct watched_directory, link) {
        if (strncmp(directory->path, path, length) != 0 ||
            (directory->path[length] && directory->path[length] != '/'))
            continue;
        inotify_unwatch(watch->inotify, directory->number);
        forget_directory(watch, directory);
    }
}

/* The service's own replacing of a file shows as a change to that file. */
static uint32_t hide_drafts(struct tree_watch *watch, const struct inotify_event *event, const char *name)
{
    if (!is_draft(name))
        return event->mask & IN_MOVED_TO && event->cookie == watch->draft_cookie ? IN_MODIFY : event->mask;
    if (event->mask & IN_MOVED_FROM)
        watch->draft_cookie = event->cookie;
    return 0;
}

static int take_event(struct file_session *session)
{
    struct tree_watch *watch = session->watch;
    const struct inotify_event *event = reader_take(&watch->unread, sizeof(*event));
    const char *name = event->len ? reader_take(&watch->unread, event->len) : "";
    struct watched_directory *directory = find_directory(watch, event->wd);
    if (event->mask & IN_Q_OVERFLOW)
        return -EOVERFLOW;
    if (directory && event->mask & IN_IGNORED) {
        if (!*directory->path)
            report(session, IN_DELETE | IN_ISDIR, ".");
        forget_directory(watch, directory);
        return 0;
    }
    char path[PATH_MAX];
    uint32_t mask = hide_drafts(watch, event, name);
    if (!directory || !*name || !(mask & REPORTED) ||
        snprintf(path, sizeof(path), "%s%s%s", directory->path, *directory->path ? "/" : "", name) >=
            PATH_MAX)
        return 0;
    report(session, mask & (REPORTED | IN_ISDIR), path);
    if (!(mask & IN_ISDIR) || !(session->request.flags & FILES_RECURSIVE))
        return 0;
    if (mask & IN_MOVED_FROM)
        unwatch_below(watch, path);
    return mask & (IN_CREATE | IN_MOVED_TO) ? only_shortage(begin_scan(session, path)) : 0;
}

/* Returns 0 after progress, STEP_WAIT or -errno. */
static int advance(struct file_session *session)
{
    struct tree_watch *watch = session->watch;
    if (session->walker.level)
        return scan_next(session);
    /* A reference to a directory would put off the end of its watch when it is removed. */
    walker_end(&session->walker);
    if (!watch->answered) {
        file_session_send(session, (struct files_message){.type = FILES_DONE});
        watch->answered = true;
    }
    if (watch->unread.size)
        return take_event(session);
    struct io io = io_for_local(watch->events, sizeof(watch->events));
    ssize_t size = file_read(&session->caller, watch->inotify, &io, NULL);
    watch->unread = READER_INIT(watch->events, (size_t)MAX(size, 0));
    return size == -EAGAIN ? STEP_WAIT : (int)MIN(size, 0);
}

static int watch_on(struct file_session *session)
{
    return advance(session) ?: STEP_AGAIN;
}

int files_on_watch(struct file_session *session)
{
    tree_watch_free(session->watch);
    struct tree_watch *watch = session->watch = memory_alloc(sizeof(*watch));
    if (!watch)
        return -ENOMEM;
    list_init(&watch->directories);
    int err = inotify_file_create(&session->caller, O_NONBLOCK, &watch->inotify);
    if (err)
        return err;
    file_session_wait_for(session, watch->inotify->queue);
    session->step = watch_on;
    return begin_scan(session, "") ?: STEP_AGAIN;
}
