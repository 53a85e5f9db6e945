#include "sentry/vfs/audit.h"

#include <string.h>

#include "sentry/vfs/file.h"

/* Kept from one record to the next, so that a record costs no allocation. */
static struct buffer subject = {.limit = PLACE_MAX_BYTES}, detail = {.limit = PLACE_MAX_BYTES};

static void append(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

void place_format(struct place place, struct buffer *out)
{
    buffer_truncate(out, 0);
    if (place.path->mount == mount_internal()) {
        append(out, place.path->dentry->name + strspn(place.path->dentry->name, "/"));
        return;
    }
    path_append(place.path, out);
    if (place.name || !out->size)
        append(out, "/");
    if (place.name)
        append(out, place.name);
}

static void send_with_subject(const struct caller *caller, struct audit_record record)
{
    record.subject = subject.data;
    record.truncated |= subject.failed;
    vfs_callbacks->audit(caller, record);
}

void vfs_audit_open(const struct caller *caller, enum audit_action access, const struct path *path)
{
    place_format((struct place){path, NULL}, &subject);
    send_with_subject(caller, (struct audit_record){AUDIT_OPEN, .action = access});
}

void vfs_audit_failure(const struct caller *caller, enum audit_event event, enum audit_action access,
                       const struct location *location, int result)
{
    const struct path *start = location->start ?: &caller->fs->cwd->path;
    if (*location->text == '/' && !(location->flags & WALK_IN_ROOT))
        start = &caller->fs->root->path;
    const char *rest = location->text + strspn(location->text, "/");
    place_format((struct place){start, *rest ? rest : NULL}, &subject);
    send_with_subject(caller, (struct audit_record){event, access, .error = -result});
}

void vfs_audit_record_change(const struct caller *caller, enum audit_action action, struct place place,
                             struct place target, int result)
{
    struct audit_record record = {AUDIT_CHANGE, action, .error = -result, .detail = target.name};
    if (place.path->mount == mount_internal())
        return;
    if (target.path) {
        place_format(target, &detail);
        record.detail = detail.data;
        record.truncated = detail.failed;
    }
    place_format(place, &subject);
    send_with_subject(caller, record);
}
