#include "runtime/sandbox/copy/filter.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define MAX_REPORTED 20

static void report(struct copy_filter *filter, const char *path, const char *reason)
{
    const char *source = filter->source;
    const char *slash = *path && *source && source[strlen(source) - 1] != '/' ? "/" : "";
    struct error line;
    error_set(&line, 0, "%s%s%s is left out: %s", TEXT_SHOW(source), slash, TEXT_SHOW(path), reason);
    if (++filter->reported <= MAX_REPORTED && filter->request->left_out)
        filter->request->left_out(line.text, filter->request->context);
}

static bool is_target(const struct copy_filter *filter, const struct files_message *entry)
{
    const struct files_status *target = filter->target;
    return target && S_ISDIR(entry->status.mode) && entry->flags & FILES_ON_HOST && S_ISDIR(target->mode) &&
           entry->status.device == target->device && entry->status.inode == target->inode;
}

static int take_entry(struct copy_filter *filter, struct files_message entry, const char *path,
                      struct error *error)
{
    mode_t mode = entry.status.mode;
    bool is_ordinary = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
    if (!*path && !is_ordinary)
        return error_set(error, EINVAL, "%s is no regular file, folder or symbolic link",
                         TEXT_SHOW(filter->source));
    if (!is_ordinary && !S_ISFIFO(mode)) {
        report(filter, path, S_ISSOCK(mode) ? "it is a socket" : "it is a device");
        return 0;
    }
    if (*path && is_target(filter, &entry)) {
        report(filter, path, "it is the folder that the copy goes into");
        filter->skipped_depth = 1;
        return 0;
    }
    entry.status.mode &= S_IFMT | ACCESSPERMS | S_ISVTX;
    return filter->next->take(filter->next, &entry, path, error);
}

static int take(struct tree_sink *sink, const struct files_message *record, const char *path,
                struct error *error)
{
    struct copy_filter *filter = container_of(sink, struct copy_filter, sink);
    if (filter->skipped_depth) {
        filter->skipped_depth += record->type == FILES_ENTRY && S_ISDIR(record->status.mode);
        filter->skipped_depth -= record->type == FILES_END_DIRECTORY;
        return 0;
    }
    if (record->type == FILES_ENTRY)
        return take_entry(filter, *record, path, error);
    if (record->error) {
        report(filter, path, strerror(record->error));
        filter->failures++;
    }
    struct files_message plain = *record;
    plain.status.mode &= S_IFMT | ACCESSPERMS | S_ISVTX;
    return record->type == FILES_PROBLEM ? 0 : filter->next->take(filter->next, &plain, path, error);
}

struct copy_filter copy_filter_create(const struct copy_request *request, const char *source,
                                      struct tree_sink *next, const struct files_status *target)
{
    return (struct copy_filter){{take}, next, request, source, .target = target};
}

int copy_filter_finish(const struct copy_filter *filter, int err, struct error *error)
{
    struct error line;
    if (filter->reported > MAX_REPORTED && filter->request->left_out) {
        error_set(&line, 0, "%" PRIu64 " more are left out", filter->reported - MAX_REPORTED);
        filter->request->left_out(line.text, filter->request->context);
    }
    if (err || !filter->failures)
        return err;
    return error_set(error, ENODATA, "%" PRIu64 " of the files could not be read; all else is copied",
                     filter->failures);
}
