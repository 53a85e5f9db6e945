#include "api/serve/guest_files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/instance.h"
#include "base/path.h"
#include "base/text.h"
#include "base/timestamp.h"

/* The SDKs send a thousand files at once if asked to, which is more than a sandbox serves at a time. */
#define SESSION_TIMEOUT (10 * SECOND)
#define SESSION_RETRY (20 * MILLISECOND)

static int wait_for_session(struct request *request, struct files_session **out)
{
    for (int64_t deadline = clock_now() + SESSION_TIMEOUT;;) {
        int err = files_begin(&request->sandbox, request->user, out, &request->error);
        if (err != -EBUSY && err != -ENOMEM)
            return err;
        if (clock_now() > deadline || request_wait(request, -1, 0, SESSION_RETRY) != -ETIMEDOUT)
            return -(request->error.code = EAGAIN);
    }
}

int guest_files_begin(struct request *request, struct files_session **out)
{
    int err = wait_for_session(request, out);
    if (err == -ENOENT && request->user)
        return error_set(&request->error, EKEYREJECTED, "invalid username: '%s'", TEXT_SHOW(request->user));
    bool has_root = !server.has_user || !request->sandbox.container.config->process.uid;
    if (!err && has_root)
        err = files_override_permissions(*out, &request->sandbox, &request->error);
    return err ?: files_use_xattrs(*out, METADATA_PREFIX, &request->error);
}

int guest_files_resolve(struct request *request, struct files_session *session, const char *given,
                        char path[PATH_MAX])
{
    bool names_home = *given == '~' && (!given[1] || given[1] == '/');
    const char *start = *given == '/' ? ""
                        : names_home || request->instance->starts_in_home
                            ? files_user(session)->home
                            : request->sandbox.container.config->process.cwd;
    if (snprintf(path, PATH_MAX, "%s/%s", start, given + names_home) >= PATH_MAX)
        return error_system(&request->error, ENAMETOOLONG, "%s", TEXT_SHOW(given));
    path_normalize(path);
    return 0;
}

int guest_files_resolve_member(struct request *request, struct files_session *session, const char *key,
                               char path[PATH_MAX])
{
    const char *given = json_string(json_member(request_json(request), key));
    return json_result(&request->document) ?: guest_files_resolve(request, session, given, path);
}

int guest_files_not_found(struct error *error)
{
    if (error->code == ENOTDIR)
        error->code = ENOENT;
    return -error->code;
}

void guest_files_put_metadata(struct json_writer *writer, struct reader xattrs)
{
    if (!xattrs.size)
        return;
    json_open_object(writer, "metadata");
    for (const char *name, *value; files_next_xattr(&xattrs, &name, &value);)
        json_put_string(writer, name, value);
    json_close_object(writer);
}

/* As Go's FileMode.String() has it. */
static void put_permissions(struct json_writer *writer, mode_t mode)
{
    char text[16], *end = text;
    const struct {
        bool applies;
        char letter;
    } kinds[] = {{S_ISDIR(mode), 'd'},  {S_ISLNK(mode), 'L'},  {S_ISBLK(mode) || S_ISCHR(mode), 'D'},
                 {S_ISFIFO(mode), 'p'}, {S_ISSOCK(mode), 'S'}, {mode & S_ISUID, 'u'},
                 {mode & S_ISGID, 'g'}, {S_ISCHR(mode), 'c'},  {mode & S_ISVTX, 't'}};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (kinds[i].applies)
            *end++ = kinds[i].letter;
    if (end == text)
        *end++ = '-';
    for (unsigned bit = 0; bit < 9; bit++)
        *end++ = mode & S_IRUSR >> bit ? "rwx"[bit % 3] : '-';
    *end = '\0';
    json_put_string(writer, "permissions", text);
}

static const char *type_name(mode_t mode)
{
    return S_ISREG(mode)   ? "FILE_TYPE_FILE"
           : S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY"
           : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
                           : "FILE_TYPE_UNSPECIFIED";
}

/* As in envd, a symlink has the type and the mode of what it leads to, if that exists. */
void guest_files_put_entry(struct json_writer *writer, const char *key, struct files_session *session,
                           const char *path, const struct files_entry *entry)
{
    const struct files_status status = entry->status;
    mode_t mode = status.mode;
    char size[24];
    snprintf(size, sizeof(size), "%" PRIu64, status.size);
    json_open_object(writer, key);
    json_put_string(writer, "name", path[1] ? basename(path) : path);
    json_put_string(writer, "path", path);
    json_put_string(writer, "size", size);
    put_permissions(writer, mode);
    json_put_string(
        writer, "modifiedTime",
        timestamp_format(status.modified.tv_sec < 0 ? 0 : time_from_timespec(status.modified), true).text);
    guest_files_put_metadata(writer, entry->xattrs);
    if (entry->target) {
        char written[PATH_MAX];
        struct files_entry target;
        snprintf(written, sizeof(written), "%s", entry->target);
        bool found = !files_describe(session, path, FILES_FOLLOW, &target, &(struct error){0});
        json_put_string(writer, "symlinkTarget", found ? target.path : written);
        mode = found ? target.status.mode : mode;
    }
    json_put_string(writer, "type", type_name(mode));
    json_put_unsigned(writer, "mode", mode & ACCESSPERMS);
    json_put_string(writer, "owner", files_user_name(session, status.uid));
    json_put_string(writer, "group", files_group_name(session, status.gid));
    json_close_object(writer);
}

int guest_files_put_path(struct json_writer *writer, const char *key, struct files_session *session,
                         const char *path, struct error *error)
{
    struct files_entry entry;
    if (files_describe(session, path, 0, &entry, error))
        return guest_files_not_found(error);
    guest_files_put_entry(writer, key, session, path, &entry);
    return 0;
}
