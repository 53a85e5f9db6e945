#include "runtime/sandbox/files/tree.h"

#include <errno.h>
#include <string.h>

#include "runtime/sandbox/files/session.h"

static bool is_plain_name(const char *name, size_t length)
{
    return length && length <= NAME_MAX && (length > 2 || strspn(name, ".") < length);
}

bool tree_path_is_plain(const char *path)
{
    for (size_t length;; path += length + 1) {
        length = strcspn(path, "/");
        if (!is_plain_name(path, length))
            return false;
        if (!path[length])
            return true;
    }
}

/* `path` still has the previous entry of the directory, if that has had one. */
static bool accept_name(struct tree_order *order, const char *name)
{
    size_t length = strlen(name), start = order->directory_length;
    if (!order->depth)
        return !length;
    const char *previous = order->path + start + (start && order->path[start]);
    if (!is_plain_name(name, length) || strchr(name, '/') || (order->sorted && strcmp(previous, name) >= 0))
        return false;
    if (start)
        order->path[start++] = '/';
    memcpy(order->path + start, name, length + 1);
    return true;
}

static bool accept_entry(struct tree_order *order, const struct files_message *entry)
{
    mode_t mode = entry->status.mode;
    bool is_link = entry->flags & FILES_HARD_LINK;
    if (!accept_name(order, entry->name) || strlen(order->path) >= PATH_MAX ||
        (is_link && (S_ISDIR(mode) || !order->depth || !tree_path_is_plain(entry->text))))
        return false;
    if (S_ISDIR(mode)) {
        order->directory_length = strlen(order->path);
        order->depth++;
    }
    order->in_file = S_ISREG(mode) && order->has_contents && !is_link;
    order->offset = 0;
    order->complete = !order->depth && !order->in_file;
    return true;
}

static bool accept_in_file(struct tree_order *order, const struct files_message *record)
{
    if (record->type == FILES_DATA) {
        bool ascends = record->size && record->number >= order->offset;
        order->offset = record->number + record->size;
        return ascends;
    }
    order->in_file = false;
    order->complete = !order->depth;
    return record->type == FILES_END_FILE;
}

static void leave_directory(struct tree_order *order)
{
    order->path[order->directory_length] = '\0';
    const char *slash = strrchr(order->path, '/');
    order->directory_length = slash ? (size_t)(slash - order->path) : 0;
    order->complete = !--order->depth;
}

bool tree_order_accept(struct tree_order *order, const struct files_message *record)
{
    if (order->complete)
        return false;
    if (order->in_file)
        return accept_in_file(order, record);
    if (record->type == FILES_ENTRY)
        return accept_entry(order, record);
    if (!order->depth)
        return false;
    if (record->type == FILES_PROBLEM)
        return record->error && accept_name(order, record->name);
    if (record->type == FILES_END_DIRECTORY)
        leave_directory(order);
    return record->type == FILES_END_DIRECTORY;
}

struct files_entry tree_describe(const struct files_message *entry, const char *path)
{
    return (struct files_entry){path, basename(path), S_ISLNK(entry->status.mode) ? entry->text : NULL,
                                entry->status, READER_INIT(entry->data, entry->size)};
}

int tree_get(struct files_session *session, struct files_message request, struct tree_sink *sink,
             struct error *error)
{
    struct tree_order order = {.has_contents = request.flags & FILES_CONTENTS, .sorted = true};
    struct files_message record;
    char path[PATH_MAX];
    int err = files_resolve(session, request.name, path, error);
    request.name = path;
    if (!err)
        err = files_send(session, request, error);
    while (!err && !(err = files_receive(session, &record, error)) && record.type != FILES_DONE) {
        if (!tree_order_accept(&order, &record))
            return files_session_fail(session, EPROTO, error);
        err = sink->take(sink, &record, order.path, error);
        if (err)
            files_session_fail(session, ECANCELED, &(struct error){0});
    }
    if (err)
        return err;
    if (record.error)
        return files_path_error(error, record.error, path, NULL);
    return order.complete ? 0 : files_session_fail(session, EPROTO, error);
}

struct listing_sink {
    struct tree_sink sink;
    int (*visit)(const struct files_entry *entry, void *context);
    void *context;
    int failure; /* of the listed directory itself */
};

static int take_listed(struct tree_sink *sink, const struct files_message *record, const char *path,
                       struct error *error)
{
    struct listing_sink *listing = container_of(sink, struct listing_sink, sink);
    if (!*path && !listing->failure)
        listing->failure =
            record->type == FILES_ENTRY && !S_ISDIR(record->status.mode) ? ENOTDIR : record->error;
    if (!*path || record->type != FILES_ENTRY)
        return 0;
    const struct files_entry entry = tree_describe(record, path);
    return listing->visit(&entry, listing->context);
}

int files_list(struct files_session *session, const char *path, unsigned depth,
               int (*visit)(const struct files_entry *entry, void *context), void *context,
               struct error *error)
{
    struct listing_sink listing = {{take_listed}, visit, context, 0};
    const struct files_message request = {FILES_GET, FILES_FOLLOW, .number = depth, .name = path};
    int err = accounts_load(session, error) ?: tree_get(session, request, &listing.sink, error);
    return err || !listing.failure ? err : files_path_error(error, listing.failure, path, NULL);
}
