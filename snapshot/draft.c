#include "snapshot/draft.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/disk_space.h"
#include "base/fd.h"

/* Another csbx may sweep the directory between the steps that make and lock it. */
#define MAX_ATTEMPTS 100
/* Other programs write to the disk too, so its free space is read again after this much. */
#define ROOM_STEP (16 * MIB)

int snapshot_draft_fail(int code, struct error *error)
{
    if (code == ENOSPC || code == EDQUOT)
        return error_set(
            error, ENOSPC,
            "the disk of csbx's store has no room for it; delete snapshots, or have XDG_DATA_HOME "
            "name another disk");
    return error_system(error, code, "cannot write to csbx's store");
}

/* -ENOENT calls for another attempt. */
static int make_locked_directory(struct snapshot_draft *draft)
{
    uint64_t tag;
    if (getrandom(&tag, sizeof(tag), 0) < 0)
        return -errno;
    snprintf(draft->name, sizeof(draft->name), "%016" PRIx64, tag);
    if (mkdirat(draft->area, draft->name, S_IRWXU))
        return -errno;
    AUTO_CLOSE int directory = directory_open(draft->area, draft->name);
    if (directory < 0)
        return directory;
    if (flock(directory, LOCK_EX) || faccessat(draft->area, draft->name, F_OK, 0))
        return -errno;
    draft->directory = fd_take(&directory);
    return 0;
}

int snapshot_draft_begin(struct snapshot_draft *draft, int store, struct error *error)
{
    draft->store = store;
    /* Before the disk is judged, since what killed commands have left may be what has filled it. */
    stored_sweep(store);
    manifest_begin(&draft->manifest);
    draft->area = stored_open_area(store, STORED_UNNAMED, true);
    int err = draft->area < 0 ? draft->area : -ENOENT;
    for (int attempt = 0; draft->area >= 0 && err == -ENOENT && attempt < MAX_ATTEMPTS; attempt++)
        err = make_locked_directory(draft);
    return err ? snapshot_draft_fail(-err, error) : 0;
}

void snapshot_draft_close(struct snapshot_draft *draft)
{
    fd_close(&draft->directory);
    fd_close(&draft->area);
    buffer_free(&draft->manifest);
    stored_sweep(draft->store);
    *draft = SNAPSHOT_DRAFT_INIT;
}

static int taken(const char *name, struct error *error)
{
    return error_set(error, EEXIST, "a snapshot named %s exists already; delete it, or choose another name",
                     name);
}

int snapshot_draft_check_free(int store, const char *name, struct error *error)
{
    return faccessat(store, stored_path(name).text, F_OK, AT_SYMLINK_NOFOLLOW) ? 0 : taken(name, error);
}

int snapshot_draft_reserve(struct snapshot_draft *draft, uint64_t bytes)
{
    if (bytes > draft->room) {
        struct statfs status;
        if (fstatfs(draft->directory, &status))
            return -errno;
        draft->room = MIN(disk_space_above_reserve(&status), MAX(bytes, ROOM_STEP));
    }
    draft->full = bytes > draft->room;
    if (draft->full)
        return -ENOSPC;
    draft->room -= bytes;
    return 0;
}

static int write_manifest(struct snapshot_draft *draft)
{
    struct buffer *manifest = &draft->manifest;
    if (!manifest_find(manifest, MANIFEST_CREATED).key)
        manifest_add_number(manifest, MANIFEST_CREATED, (uint64_t)clock_read(CLOCK_REALTIME), "");
    manifest_end(manifest);
    int err = manifest->failed ? -ENOMEM : manifest_check(manifest);
    if (err)
        return err;
    AUTO_CLOSE int fd =
        openat(draft->directory, MANIFEST_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    err = fd < 0 ? -errno : fd_write_all(fd, manifest->data, manifest->size);
    return err ? err : fsync(fd) || fsync(draft->directory) ? -errno : 0;
}

/* A plain rename cannot replace a snapshot, since its directory is never empty. */
static int take_name(const struct snapshot_draft *draft, const char *path, bool replace)
{
    for (;;) {
        if (!renameat(draft->area, draft->name, draft->store, path))
            return 0;
        if (errno != EEXIST && errno != ENOTEMPTY)
            return -errno;
        if (!replace)
            return -EEXIST;
        if (!renameat2(draft->area, draft->name, draft->store, path, RENAME_EXCHANGE))
            return 0;
        if (errno != ENOENT)
            return -errno;
    }
}

int snapshot_draft_commit(struct snapshot_draft *draft, const char *name, bool replace, struct error *error)
{
    AUTO_CLOSE int area =
        stored_open_area(draft->store, stored_is_image_name(name) ? STORED_IMAGES : STORED_SNAPSHOTS, true);
    int err = area < 0 ? area : write_manifest(draft);
    if (!err)
        err = take_name(draft, stored_path(name).text, replace);
    if (!err && fsync(area)) {
        err = -errno;
        /* A snapshot that is not reported made must not keep the name. */
        renameat2(draft->store, stored_path(name).text, draft->area, draft->name, RENAME_NOREPLACE);
    }
    fd_close(&draft->directory);
    return err == -EEXIST ? taken(name, error) : err ? snapshot_draft_fail(-err, error) : 0;
}
