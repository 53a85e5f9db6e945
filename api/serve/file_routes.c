/* envd's routes for files, and the calls of its Filesystem service that work on names. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/connect.h"
#include "api/serve/guest_files.h"
#include "api/serve/routes.h"
#include "base/text.h"

#define DIRECTORY_MODE 0755

static int reply_with_entry(struct request *request, struct files_session *session, const char *path)
{
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    int err = guest_files_put_path(writer, "entry", session, path, &request->error);
    json_close_object(writer);
    return err ?: request_reply_json(request, MHD_HTTP_OK);
}

static int begin_at(struct request *request, const char *key, struct files_session **session,
                    char path[PATH_MAX])
{
    return guest_files_begin(request, session) ?: guest_files_resolve_member(request, *session, key, path);
}

/* The SDKs take the code of these to mean that the name is taken. */
static int explain_busy(struct request *request, int err)
{
    return err == -EBUSY ? -(request->error.code = EINVAL) : err;
}

static int stat_file(struct request *request)
{
    AUTO_FILES struct files_session *session = NULL;
    char path[PATH_MAX];
    return begin_at(request, "path", &session, path) ?: reply_with_entry(request, session, path);
}

static int make_directory(struct request *request)
{
    AUTO_FILES struct files_session *session = NULL;
    char path[PATH_MAX];
    struct files_status status;
    int err = begin_at(request, "path", &session, path)
                  ?: files_mkdir(session, path, DIRECTORY_MODE, FILES_PARENTS, &request->error);
    if (err == -EEXIST &&
        (files_stat(session, path, FILES_FOLLOW, &status, &(struct error){0}) || !S_ISDIR(status.mode)))
        return error_set(&request->error, ENOTDIR, "%s exists, and is not a directory", TEXT_SHOW(path));
    return err ?: reply_with_entry(request, session, path);
}

static int move_file(struct request *request)
{
    AUTO_FILES struct files_session *session = NULL;
    char from[PATH_MAX], to[PATH_MAX];
    int err = begin_at(request, "source", &session, from)
                  ?: guest_files_resolve_member(request, session, "destination", to)
                  ?: files_rename(session, from, to, FILES_PARENTS, &request->error);
    return explain_busy(request, err) ?: reply_with_entry(request, session, to);
}

/* In envd an empty path is the user's home, which is not what a client that left it out meant. */
static int remove_file(struct request *request)
{
    AUTO_FILES struct files_session *session = NULL;
    char path[PATH_MAX];
    int err = begin_at(request, "path", &session, path);
    if (!err && !*json_string(json_member(request_json(request), "path")))
        return error_set(&request->error, EINVAL, "the path to remove is empty");
    err = err ?: files_remove(session, path, FILES_RECURSIVE, &request->error);
    return err && err != -ENOENT ? explain_busy(request, err) : connect_reply_empty(request);
}

struct listing {
    struct request *request;
    struct json_writer *writer;
    const char *directory;
    struct files_session *session;
    struct files_session *follower; /* for symlinks, since `session` is busy listing; NULL until one comes */
};

static int put_listed(const struct files_entry *entry, void *context)
{
    struct listing *listing = context;
    struct request *request = listing->request;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", listing->directory[1] ? listing->directory : "", entry->path);
    if (entry->target && !listing->follower && guest_files_begin(request, &listing->follower))
        return -request->error.code;
    guest_files_put_entry(listing->writer, NULL, entry->target ? listing->follower : listing->session, path,
                          entry);
    if (request->output.failed)
        return error_set(&request->error, E2BIG, "the list would exceed %lu MiB; ask for less depth",
                         MAX_REPLY_BYTES / MIB);
    return 0;
}

static int list_directory(struct request *request)
{
    AUTO_FILES struct files_session *session = NULL;
    char path[PATH_MAX];
    unsigned depth = (unsigned)json_unsigned(json_member(request_json(request), "depth"), UINT32_MAX);
    int err = begin_at(request, "path", &session, path);
    if (err)
        return err;
    struct listing listing = {request, request_writer(request), path, session, NULL};
    json_open_object(listing.writer, NULL);
    json_open_array(listing.writer, "entries");
    err = files_list(session, path, depth ?: 1, put_listed, &listing, &request->error);
    json_close_array(listing.writer);
    json_close_object(listing.writer);
    files_end(listing.follower);
    return err ?: request_reply_json(request, MHD_HTTP_OK);
}

#define SERVICE "/filesystem.Filesystem/"

const struct route file_routes[] = {
    {"GET", "/files", ROUTE_ENVD, .handle = file_download},
    {"POST", "/files", ROUTE_ENVD, file_upload_end, file_upload_begin, file_upload_receive},
    {"POST", SERVICE "Stat", ROUTE_UNARY, .handle = stat_file},
    {"POST", SERVICE "MakeDir", ROUTE_UNARY, .handle = make_directory},
    {"POST", SERVICE "Move", ROUTE_UNARY, .handle = move_file},
    {"POST", SERVICE "Remove", ROUTE_UNARY, .handle = remove_file},
    {"POST", SERVICE "ListDir", ROUTE_UNARY, .handle = list_directory},
    {"POST", SERVICE "WatchDir", ROUTE_STREAM, .handle = file_watch_stream},
    {"POST", SERVICE "CreateWatcher", ROUTE_UNARY, .handle = file_watcher_create},
    {"POST", SERVICE "GetWatcherEvents", ROUTE_UNARY, .handle = file_watcher_poll},
    {"POST", SERVICE "RemoveWatcher", ROUTE_UNARY, .handle = file_watcher_remove},
    {0},
};
