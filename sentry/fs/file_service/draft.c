#include "sentry/fs/file_service/draft.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "protocol/file_messages.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/tree.h"

static struct location interim_location(const struct draft *draft)
{
    return (struct location){&draft->directory, draft->interim, 0};
}

int draft_begin(struct caller *caller, struct draft *draft, const struct path *directory, const char *name)
{
    AUTO_PATH struct path existing = {0};
    const struct location location = {directory, name, WALK_CREATES_NAME | WALK_TO(AUDIT_WRITE)};
    int err = walk(caller, &location, &existing);
    if (err && err != -ENOENT)
        return err;
    if (!err && S_ISDIR(existing.dentry->inode->mode))
        return -EISDIR;
    if (!err && existing.mount != directory->mount)
        return -EBUSY;
    *draft = (struct draft){.directory = path_get(directory), .replaces = !err};
    snprintf(draft->name, sizeof(draft->name), "%s", name);
    /* The hash is keyed, so a guest cannot take the name first. */
    uint64_t serial = file_next_id();
    if (draft->replaces)
        snprintf(draft->interim, sizeof(draft->interim), FILES_DRAFT_PREFIX "%016" PRIx64,
                 hash_bytes(0, &serial, sizeof(serial)));
    else
        snprintf(draft->interim, sizeof(draft->interim), "%s", name);
    return 0;
}

static int note_result(struct draft *draft, int err)
{
    draft->made = !err;
    return err;
}

int draft_make(struct caller *caller, struct draft *draft, struct inode_spec spec, struct path *out)
{
    const struct location location = interim_location(draft);
    return note_result(draft, vfs_make(caller, &location, spec, out));
}

int draft_open(struct caller *caller, struct draft *draft, mode_t mode)
{
    const struct location location = interim_location(draft);
    return note_result(draft, vfs_open(caller, &location, O_WRONLY | O_CREAT | O_EXCL, mode, &draft->file));
}

int draft_link(struct caller *caller, struct draft *draft, const struct path *existing)
{
    const struct location location = interim_location(draft);
    AUTO_PATH struct path present = {0};
    /* Renaming one name of a file over another does nothing, and would leave the draft's. */
    if (draft->replaces && !walk(caller, &(struct location){&draft->directory, draft->name, 0}, &present) &&
        present.dentry->inode == existing->dentry->inode)
        return 0;
    return note_result(draft, vfs_link(caller, existing, &location));
}

int draft_commit(struct caller *caller, struct draft *draft)
{
    const struct location from = interim_location(draft), to = {&draft->directory, draft->name, 0};
    int err = draft->made && draft->replaces ? vfs_rename(caller, &from, &to, 0) : 0;
    draft->made = err;
    draft_drop(caller, draft);
    return err;
}

void draft_drop(struct caller *caller, struct draft *draft)
{
    const struct location location = interim_location(draft);
    /* If a guest has renamed or replaced the file meanwhile, the name is no longer the draft's. */
    if (draft->made && !(draft->file && draft->file->path.dentry->unlinked))
        vfs_unlink(caller, &location);
    file_put(draft->file);
    path_put(&draft->directory);
    *draft = (struct draft){0};
}
