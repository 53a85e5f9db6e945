/* What the routes for a sandbox's files share: sessions, paths, and envd's descriptions of files. */
#pragma once

#include "api/serve/request.h"
#include "runtime/sandbox/files.h"

/* The extended attributes that hold a file's metadata. */
#define METADATA_PREFIX "user.e2b."

/*
 * Begins a session for the request's user. envd runs as root, so that user owns what is made but is not held
 * to permissions, unless the operator's --user keeps root from the client. Returns 0 or -errno.
 */
int guest_files_begin(struct request *request, struct files_session **out);

/*
 * Makes a client's path absolute and drops its "." and "..". "~" is the user's home, and a relative path
 * starts where a command does. Returns 0 or -errno.
 */
int guest_files_resolve(struct request *request, struct files_session *session, const char *given,
                        char path[PATH_MAX]);
/* The same for a string in the request's message. */
int guest_files_resolve_member(struct request *request, struct files_session *session, const char *key,
                               char path[PATH_MAX]);

/* For a failure to find a file: a path that leads through a file is as missing as any. Returns -errno. */
int guest_files_not_found(struct error *error);

/* Writes the member "metadata", unless there is none. */
void guest_files_put_metadata(struct json_writer *writer, struct reader xattrs);
/* Writes an EntryInfo. `session` gives the owner's name, and is used to follow the entry if it is a symlink.
 */
void guest_files_put_entry(struct json_writer *writer, const char *key, struct files_session *session,
                           const char *path, const struct files_entry *entry);
/* The same for whatever is at `path`. It writes nothing if it fails. Returns 0 or -errno. */
int guest_files_put_path(struct json_writer *writer, const char *key, struct files_session *session,
                         const char *path, struct error *error);

/* file_download.c, file_upload.c and file_watch.c */

request_handler file_download, file_upload_begin, file_upload_end;
int file_upload_receive(struct request *request, const char *data, size_t size);
request_handler file_watch_stream, file_watcher_create, file_watcher_poll, file_watcher_remove;
/* Ends the polled watchers of an instance that no request refers to any more. */
void file_watchers_end(const struct instance *instance);
