/* Chooses where a copy's top goes, as `docker cp` does, and joins its source to its destination. */
#include "runtime/sandbox/copy.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "runtime/sandbox/copy/filter.h"
#include "runtime/sandbox/copy/host_reader.h"
#include "runtime/sandbox/copy/host_writer.h"
#include "runtime/sandbox/copy/tar_reader.h"
#include "runtime/sandbox/copy/tar_writer.h"
#include "runtime/sandbox/files/session.h"
#include "runtime/sandbox/sandbox.h"

/* A path as it was written. */
struct operand {
    char trimmed[PATH_MAX];  /* without its final slashes, and without a final "/." */
    char name[NAME_MAX + 1]; /* its last name; "." if it has none, or ends in "." or ".." */
    bool wants_directory;    /* by the way that it ends */
};

static int parse_operand(const char *path, struct operand *out, struct error *error)
{
    size_t length = strlen(path);
    if (length >= PATH_MAX)
        return files_path_error(error, ENAMETOOLONG, path, NULL);
    while (length > 1 && path[length - 1] == '/')
        length--;
    snprintf(out->trimmed, sizeof(out->trimmed), "%.*s", (int)length, path);
    char *name = basename(out->trimmed);
    bool is_nameless = !*name || !strcmp(name, ".") || !strcmp(name, "..");
    if (snprintf(out->name, sizeof(out->name), "%s", is_nameless ? "." : name) > NAME_MAX)
        return files_path_error(error, ENAMETOOLONG, path, NULL);
    out->wants_directory = is_nameless || path[length];
    if (!strcmp(name, ".") && name > out->trimmed + 1)
        name[-1] = '\0';
    return 0;
}

/* `found` is the type of what the destination names, or 0 if it is free. */
static int check_destination(const char *path, const struct operand *to, mode_t found, mode_t source,
                             struct error *error)
{
    if (S_ISDIR(found))
        return 0;
    if (found && S_ISDIR(source))
        return error_set(error, ENOTDIR, "cannot copy a folder to %s, which is a file", TEXT_SHOW(path));
    if (to->wants_directory && !S_ISDIR(source))
        return error_set(error, ENOTDIR, "there is no folder %s to copy into", TEXT_SHOW(path));
    return 0;
}

/* Sends records to the sentry, into the directory of a FILES_PUT. */
struct guest_writer {
    struct tree_sink sink;
    struct files_session *session;
    const char *directory;
    const char *name;               /* the top's in it, or "." if the top is that directory */
    struct files_status top_status; /* if the top shows a host's directory */
};

static int identify_top(struct guest_writer *writer, struct error *error)
{
    struct files_message answer;
    const struct files_message request = {FILES_STAT, .name = PATH_JOIN(writer->directory, writer->name)};
    int err = files_ask(writer->session, request, &answer, error);
    if (!err && answer.flags & FILES_ON_HOST)
        writer->top_status = answer.status;
    /* If the top could not be made, the end of the copy says why. */
    return err || S_ISDIR(answer.status.mode) ? err : files_path_error(error, ENOTDIR, request.name, NULL);
}

static int send_to_guest(struct tree_sink *sink, const struct files_message *given, const char *path,
                         struct error *error)
{
    struct guest_writer *writer = container_of(sink, struct guest_writer, sink);
    struct files_message record = *given;
    char linked[PATH_MAX];
    bool fills_directory = !strcmp(writer->name, ".");
    bool begins_top = !*path && record.type == FILES_ENTRY;
    if (begins_top)
        record.name = writer->name;
    if (record.flags & FILES_HARD_LINK)
        record.text = path_join(writer->name, record.text, linked);
    int err = !*path && fills_directory ? 0 : files_send_record(writer->session, &record, error);
    return err || !begins_top || !S_ISDIR(record.status.mode) ? err : identify_top(writer, error);
}

/* Finds the directory that is to hold the top, and the top's name in it. `from` is NULL for an archive. */
static int place_in_guest(struct files_session *session, const char *path, const struct operand *from,
                          mode_t source, char directory[PATH_MAX], char name[NAME_MAX + 1],
                          struct error *error)
{
    struct operand to = {0};
    struct files_entry found = {0};
    int err =
        parse_operand(path, &to, error) ?: files_describe(session, to.trimmed, FILES_FOLLOW, &found, error);
    if (err && (err != -ENOENT || !from))
        return err;
    if (!from && !S_ISDIR(found.status.mode))
        return error_set(error, ENOTDIR, "an archive is unpacked into a folder, and %s is none",
                         TEXT_SHOW(path));
    if (check_destination(path, &to, found.status.mode, source, error) ||
        files_resolve(session, found.path && *found.path ? found.path : to.trimmed, directory, error))
        return -error->code;
    if (S_ISDIR(found.status.mode)) {
        snprintf(name, NAME_MAX + 1, "%s", from ? from->name : ".");
        return 0;
    }
    if (found.status.mode && !S_ISREG(found.status.mode))
        return error_set(error, EINVAL, "%s is not a regular file", TEXT_SHOW(path));
    char *last = basename(directory);
    snprintf(name, NAME_MAX + 1, "%s", last);
    *last = '\0';
    return 0;
}

static int find_host_source(const struct sandbox *sandbox, const struct copy_request *request,
                            struct host_place *place, mode_t *mode, struct error *error)
{
    struct stat status;
    if (host_place_find(place, request->host_path, request->follow, sandbox, error))
        return -error->code;
    if (fstatat(place->directory, place->name, &status, AT_SYMLINK_NOFOLLOW))
        return files_path_error(error, errno, request->host_path, NULL);
    *mode = status.st_mode;
    return 0;
}

static int begin_session(struct sandbox *sandbox, const struct copy_request *request,
                         struct files_session **out, struct error *error)
{
    int err = files_begin(sandbox, request->user, out, error);
    if (!err)
        (*out)->interrupt = request->interrupt;
    return err;
}

static int name_sandbox(const struct sandbox *sandbox, int err, struct error *error)
{
    if (!err || *error->text != '/')
        return err;
    const struct error cause = *error;
    return error_set(error, cause.code, "%s:%s", sandbox->name, cause.text);
}

int sandbox_copy_in(struct sandbox *sandbox, const struct copy_request *request, struct error *error)
{
    const char *path = request->host_path;
    AUTO_HOST_PLACE struct host_place source = HOST_PLACE_INIT;
    AUTO_FILES struct files_session *session = NULL;
    struct operand from = {0};
    mode_t mode = S_IFDIR;
    char directory[PATH_MAX] = "", name[NAME_MAX + 1] = "";
    int err =
        path ? parse_operand(path, &from, error) ?: find_host_source(sandbox, request, &source, &mode, error)
             : 0;
    if (err || (err = begin_session(sandbox, request, &session, error)))
        return err;
    err = place_in_guest(session, request->guest_path, path ? &from : NULL, mode, directory, name, error)
              ?: files_ask(session, (struct files_message){FILES_PUT, FILES_FOLLOW, .name = directory}, NULL,
                           error);
    if (err)
        return name_sandbox(sandbox, err, error);

    struct guest_writer writer = {{send_to_guest}, session, directory, .name = name};
    struct copy_filter filter =
        copy_filter_create(request, path ? from.trimmed : "", &writer.sink, &writer.top_status);
    err = path ? host_tree_read(&source, path, &filter.sink, error)
               : tar_tree_read(request->stream, &filter.sink, error);
    /* This also waits for the sentry to remove a file that is not whole. */
    struct error refusal;
    if (files_ask(session, (struct files_message){.type = FILES_CLOSE}, NULL, &refusal)) {
        *error = refusal;
        err = name_sandbox(sandbox, -refusal.code, error);
    }
    return copy_filter_finish(&filter, err, error);
}

/*
 * A symlink that the path ends in is not followed, since an earlier copy may have brought it. Only another
 * symlink takes its place.
 */
static int place_on_host(const struct sandbox *sandbox, const char *path, const struct operand *from,
                         mode_t source, struct host_place *place, char shown[PATH_MAX], struct error *error)
{
    struct operand to = {0};
    struct stat found = {0};
    if (parse_operand(path, &to, error) ||
        host_place_find(place, to.trimmed, to.wants_directory, sandbox, error))
        return -error->code;
    if (fstatat(place->directory, place->name, &found, AT_SYMLINK_NOFOLLOW) && errno != ENOENT)
        return files_path_error(error, errno, path, NULL);
    if (S_ISLNK(found.st_mode) && !S_ISLNK(source))
        return error_set(
            error, ELOOP,
            "%s is a symbolic link, which is not followed; name what it leads to, or add a slash "
            "if that is a folder",
            TEXT_SHOW(path));
    if (found.st_mode && !S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode) && !S_ISLNK(found.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file; to write to a stream, give -",
                         TEXT_SHOW(path));
    if (check_destination(path, &to, found.st_mode, source, error))
        return -error->code;
    snprintf(shown, PATH_MAX, "%s", to.trimmed);
    if (!S_ISDIR(found.st_mode) || !strcmp(from->name, "."))
        return 0;
    int inner = openat(place->directory, place->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return files_path_error(error, errno, path, NULL);
    host_place_close(place);
    place->directory = inner;
    memcpy(place->name, from->name, sizeof(place->name));
    path_join(strcmp(to.trimmed, "/") != 0 ? to.trimmed : "", from->name, shown);
    return 0;
}

/* Refuses a top of another type than the one for which its place was chosen. */
struct type_check {
    struct tree_sink sink;
    struct tree_sink *next;
    mode_t expected;
    bool begun;
};

static int check_top(struct tree_sink *sink, const struct files_message *record, const char *path,
                     struct error *error)
{
    struct type_check *check = container_of(sink, struct type_check, sink);
    if (!check->begun && (record->status.mode ^ check->expected) & S_IFMT)
        return error_set(error, ESTALE, "the source was replaced just as the copy began; try again");
    check->begun = true;
    return check->next->take(check->next, record, path, error);
}

int sandbox_copy_out(struct sandbox *sandbox, const struct copy_request *request, struct error *error)
{
    struct files_message get = {FILES_GET, FILES_CONTENTS | (request->follow ? FILES_FOLLOW : 0),
                                .number = UINT32_MAX, .name = request->guest_path};
    AUTO_FILES struct files_session *session = NULL;
    struct operand from = {0};
    struct files_status status;
    char source[NAME_MAX + 1 + PATH_MAX];
    int err =
        parse_operand(request->guest_path, &from, error) ?: begin_session(sandbox, request, &session, error);
    if (err)
        return err;
    err = files_stat(session, get.name, get.flags & FILES_FOLLOW, &status, error);
    if (err)
        return name_sandbox(sandbox, err, error);
    snprintf(source, sizeof(source), "%s:%s", sandbox->name, from.trimmed);

    if (!request->host_path) {
        struct tar_writer archive;
        tar_writer_init(&archive, request->stream, from.name);
        struct copy_filter filter = copy_filter_create(request, source, &archive.sink, NULL);
        get.flags |= FILES_MAP_HOLES;
        err = name_sandbox(sandbox, tree_get(session, get, &filter.sink, error), error);
        return copy_filter_finish(&filter, tar_writer_end(&archive, err, error), error);
    }
    AUTO_HOST_PLACE struct host_place place = HOST_PLACE_INIT;
    char shown[PATH_MAX];
    if (place_on_host(sandbox, request->host_path, &from, status.mode, &place, shown, error))
        return -error->code;
    struct host_writer writer;
    host_writer_init(&writer, &place, shown);
    struct copy_filter filter = copy_filter_create(request, source, &writer.sink, &writer.top_status);
    struct type_check check = {{check_top}, &filter.sink, .expected = status.mode};
    err = tree_get(session, get, &check.sink, error);
    host_writer_end(&writer);
    if (writer.reduced_acls && request->left_out)
        request->left_out("ACLs are left out as far as they would change who may use a file of the host's",
                          request->context);
    return copy_filter_finish(&filter, session->end.code ? err : name_sandbox(sandbox, err, error), error);
}
