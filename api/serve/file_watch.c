/*
 * Watching a directory: as a stream, or through a watcher that a client polls. A watcher's events wait in its
 * channel and in the sandbox, so the server holds none. It lasts until it is removed, or its sandbox is.
 */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/inotify.h>

#include "api/serve/access.h"
#include "api/serve/connect.h"
#include "api/serve/guest_files.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

#define MAX_WATCHERS 512
#define MAX_WATCHERS_OF_SANDBOX 32
#define MAX_STREAMED_AT_ONCE 256
#define MAX_POLLED_AT_ONCE 10000

struct watch {
    struct files_session *events;
    struct files_session *lookups; /* NULL for a stream that wants no entries */
    int source;
    bool includes_entry, started;
    char directory[PATH_MAX];

    /* Of a polled watcher */
    struct list node;
    const struct instance *instance;
    char id[33];
    unsigned users; /* the list, and each request that is using it; under `watchers.lock` */
    pthread_mutex_t lock;
};

static struct {
    pthread_mutex_t lock;
    struct list all;
} watchers = {PTHREAD_MUTEX_INITIALIZER, LIST_INIT(watchers.all)};

static void put_watch(void *state)
{
    struct watch *watch = state;
    pthread_mutex_lock(&watchers.lock);
    bool was_last = !--watch->users;
    pthread_mutex_unlock(&watchers.lock);
    if (!was_last)
        return;
    files_end(watch->events);
    files_end(watch->lookups);
    pthread_mutex_destroy(&watch->lock);
    memory_free(watch);
}

/* The request holds a reference to the watch, also after a failure. */
static int begin_watch(struct request *request, bool is_polled)
{
    struct watch *watch = request->state = memory_alloc(sizeof(*watch));
    if (!watch)
        return error_set(&request->error, ENOMEM, "out of memory");
    request->release = put_watch;
    watch->users = 1;
    pthread_mutex_init(&watch->lock, NULL);
    unsigned flags = json_boolean(json_member(request_json(request), "recursive")) ? FILES_RECURSIVE : 0;
    watch->includes_entry = json_boolean(json_member(request_json(request), "includeEntry"));
    int err = guest_files_begin(request, &watch->events)
                  ?: guest_files_resolve_member(request, watch->events, "path", watch->directory);
    if (!err && (is_polled || watch->includes_entry))
        err = guest_files_begin(request, &watch->lookups);
    watch->source = err ?: files_watch(watch->events, watch->directory, flags, &request->error);
    return MIN(watch->source, 0);
}

static const char *type_name(uint32_t mask)
{
    return mask & (IN_CREATE | IN_MOVED_TO) ? "EVENT_TYPE_CREATE"
           : mask & IN_MODIFY               ? "EVENT_TYPE_WRITE"
           : mask & IN_DELETE               ? "EVENT_TYPE_REMOVE"
           : mask & IN_MOVED_FROM           ? "EVENT_TYPE_RENAME"
                                            : "EVENT_TYPE_CHMOD";
}

static void put_event(struct json_writer *writer, const char *key, const struct watch *watch,
                      const struct files_event *event)
{
    const char *path = PATH_JOIN(watch->directory[1] ? watch->directory : "", event->path);
    json_open_object(writer, key);
    json_put_string(writer, "name", event->path);
    json_put_string(writer, "type", type_name(event->mask));
    if (watch->includes_entry && !(event->mask & (IN_DELETE | IN_MOVED_FROM)))
        guest_files_put_path(writer, "entry", watch->lookups, path, &(struct error){0});
    json_close_object(writer);
}

static int produce(struct request *request, struct buffer *out)
{
    struct watch *watch = request->state;
    struct connect_message message;
    if (!watch->started) {
        struct json_writer *writer = connect_open_message(&message, out);
        json_open_object(writer, "start");
        json_close_object(writer);
        connect_close_message(&message, 0);
        watch->started = true;
    }
    for (int count = 0; count < MAX_STREAMED_AT_ONCE; count++) {
        struct files_event event;
        int err = files_next_event(watch->events, &event, &request->error);
        if (err)
            return err == -EAGAIN ? 0 : err;
        put_event(connect_open_message(&message, out), "filesystem", watch, &event);
        connect_close_message(&message, 0);
    }
    return 0;
}

int file_watch_stream(struct request *request)
{
    int err = begin_watch(request, false);
    const struct watch *watch = request->state;
    return err ?: connect_reply_stream(request, watch->source, produce, "{\"keepalive\":{}}");
}

static bool add_watcher(struct watch *watch)
{
    size_t all = 0, own = 0;
    pthread_mutex_lock(&watchers.lock);
    list_for_each (other, &watchers.all, struct watch, node) {
        all++;
        own += other->instance == watch->instance;
    }
    bool fits = all < MAX_WATCHERS && own < MAX_WATCHERS_OF_SANDBOX;
    if (fits) {
        watch->users++;
        list_append(&watchers.all, &watch->node);
    }
    pthread_mutex_unlock(&watchers.lock);
    return fits;
}

int file_watcher_create(struct request *request)
{
    int err = begin_watch(request, true);
    if (err)
        return err;
    struct watch *watch = request->state;
    watch->instance = request->instance;
    access_make_secret(watch->id, sizeof(watch->id));
    if (!add_watcher(watch))
        return error_set(&request->error, EAGAIN,
                         "a sandbox has at most %d watchers, and the server %d; stop one",
                         MAX_WATCHERS_OF_SANDBOX, MAX_WATCHERS);
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    json_put_string(writer, "watcherId", watch->id);
    json_close_object(writer);
    return request_reply_json(request, MHD_HTTP_OK);
}

/* Returns a reference to one of the instance's watchers, with `id` NULL to any; or NULL. */
static struct watch *find_watcher(const struct instance *instance, const char *id, bool removes)
{
    struct watch *found = NULL;
    pthread_mutex_lock(&watchers.lock);
    list_for_each (watch, &watchers.all, struct watch, node)
        if (watch->instance == instance && (!id || !strcmp(id, watch->id)))
            found = watch;
    if (found && removes)
        list_remove(&found->node);
    else if (found)
        found->users++;
    pthread_mutex_unlock(&watchers.lock);
    return found;
}

static int take_named_watcher(struct request *request, bool removes)
{
    const char *id = json_string(json_member(request_json(request), "watcherId"));
    request->state = find_watcher(request->instance, id, removes);
    request->release = request->state ? put_watch : NULL;
    return request->state ? 0
                          : json_result(&request->document)
                                ?: error_set(&request->error, ENOENT, "watcher with id %s not found", TEXT_SHOW(id));
}

/* A failure is left for the next poll if there are events before it. */
static int put_events(struct json_writer *writer, struct watch *watch, struct error *error)
{
    /* The sentry answers this after it has sent the events of what the client did before it polled. */
    files_stat(watch->lookups, "/", 0, &(struct files_status){0}, error);
    for (int count = 0; count < MAX_POLLED_AT_ONCE && writer->out->size < MAX_REPLY_BYTES / 2; count++) {
        struct files_event event;
        int err = files_next_event(watch->events, &event, error);
        if (err)
            return err == -EAGAIN || count ? 0 : err;
        put_event(writer, NULL, watch, &event);
    }
    return 0;
}

int file_watcher_poll(struct request *request)
{
    int err = take_named_watcher(request, false);
    if (err)
        return err;
    struct watch *watch = request->state;
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    json_open_array(writer, "events");
    pthread_mutex_lock(&watch->lock);
    err = put_events(writer, watch, &request->error);
    pthread_mutex_unlock(&watch->lock);
    json_close_array(writer);
    json_close_object(writer);
    return err ?: request_reply_json(request, MHD_HTTP_OK);
}

int file_watcher_remove(struct request *request)
{
    return take_named_watcher(request, true) ?: connect_reply_empty(request);
}

void file_watchers_end(const struct instance *instance)
{
    for (struct watch *watch; (watch = find_watcher(instance, NULL, true));)
        put_watch(watch);
}
