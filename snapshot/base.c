#include "snapshot/base.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/directory.h"
#include "base/fd.h"
#include "base/map.h"
#include "base/text.h"

/* Of a larger directory, only its own time counts. */
#define MAX_STAMPED_ENTRIES 256
/* As MANIFEST_COW, for one that a sandbox has started without. No snapshot inherits it. */
#define LEFT_OUT "left-out"

void base_name_root(const struct buffer *base, char *out, size_t size)
{
    const char *path = manifest_find(base, MANIFEST_ROOT).path;
    if (manifest_root_is(base, MANIFEST_ROOT_DEFAULT))
        snprintf(out, size, "default");
    else if (manifest_root_is(base, MANIFEST_ROOT_IMAGE))
        snprintf(out, size, "image %.100s", TEXT_SHOW(path));
    else
        text_show(path, out, size);
}

static void append_root(struct buffer *text, const struct buffer *base)
{
    const char *path = TEXT_SHOW(manifest_find(base, MANIFEST_ROOT).path);
    if (manifest_root_is(base, MANIFEST_ROOT_DEFAULT))
        buffer_printf(text, "the default root");
    else
        buffer_printf(text, manifest_root_is(base, MANIFEST_ROOT_IMAGE) ? "the image %s" : "--rootfs %s",
                      path);
}

static bool has_record(const struct buffer *base, struct changes_record wanted)
{
    for (struct changes_record record = manifest_find(base, wanted.key); record.key;
         record = manifest_find_next(base, record))
        if (!strcmp(record.value, wanted.value) && !strcmp(record.path, wanted.path))
            return true;
    return false;
}

static void append_cow(struct buffer *text, struct changes_record cow)
{
    buffer_printf(text, " --cow %s", TEXT_SHOW(cow.value));
    if (strcmp(cow.value, cow.path) != 0)
        buffer_printf(text, ":%s", TEXT_SHOW(cow.path));
}

int base_check(const struct buffer *manifest, const char *name, const struct buffer *base,
               const struct policy *start, struct buffer *left_out, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(sizeof(error->text));
    if (!has_record(base, manifest_find(manifest, MANIFEST_ROOT))) {
        append_root(&text, manifest);
        buffer_printf(&text, ", but this sandbox is on ");
        append_root(&text, base);
        return error_set(error, EXDEV, "snapshot %s lies on %s", name, buffer_text(&text));
    }
    if (manifest_find(manifest, MANIFEST_TOOLS).key && !manifest_find(base, MANIFEST_TOOLS).key)
        buffer_printf(&text, " --tools");
    for (struct changes_record cow = manifest_find(manifest, MANIFEST_COW); cow.key;
         cow = manifest_find_next(manifest, cow)) {
        if (!has_record(base, cow) &&
            !has_record(base, (struct changes_record){LEFT_OUT, cow.value, cow.path}))
            append_cow(start && !policy_has_mount_around(start, cow.path) ? left_out : &text, cow);
    }
    if (!text.size && !text.failed)
        return 0;
    return error_set(error, EXDEV,
                     "snapshot %s lies on folders of the host, and opens none by itself; the sandbox needs%s",
                     name, buffer_text(&text));
}

void base_note_left_out(struct buffer *base, const struct buffer *manifest)
{
    for (struct changes_record cow = manifest_find(manifest, MANIFEST_COW); cow.key;
         cow = manifest_find_next(manifest, cow))
        if (!has_record(base, cow))
            manifest_add(base, LEFT_OUT, cow.value, cow.path);
}

/* Zero for a missing file. Inode numbers are left out, since some file systems renew them at each mount. */
static uint64_t stamp_file(int directory, const char *path)
{
    struct stat status;
    if (fstatat(directory, path, &status, AT_SYMLINK_NOFOLLOW))
        return 0;
    const uint64_t key[2] = {(uint64_t)status.st_mtim.tv_sec, (uint64_t)status.st_mtim.tv_nsec};
    return siphash(key, S_ISDIR(status.st_mode) ? 0 : (uint64_t)status.st_size, path, strlen(path));
}

struct entry_stamps {
    uint64_t sum;
    size_t count;
};

/* git writes to its directory even for `git status`. */
static int stamp_entry(int directory, const char *name, void *context)
{
    struct entry_stamps *stamps = context;
    if (strcmp(name, ".git") != 0)
        stamps->sum += stamp_file(directory, name);
    return ++stamps->count > MAX_STAMPED_ENTRIES;
}

static uint64_t stamp_of(const char *path)
{
    static const char *const telltales[] = {".git/HEAD", ".git/logs/HEAD", "var/lib/dpkg/status",
                                            "lib/apk/db/installed", "usr/lib/os-release"};
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, path);
    if (directory < 0)
        return stamp_file(AT_FDCWD, path);
    /* The default root is only the host's programs. */
    struct entry_stamps stamps = {0};
    if (path[1] && directory_for_each(directory, stamp_entry, &stamps))
        stamps.sum = stamp_file(directory, ".");
    for (size_t i = 0; i < ARRAY_SIZE(telltales); i++)
        stamps.sum += stamp_file(directory, telltales[i]);
    return stamps.sum;
}

void base_add_stamps(struct buffer *manifest, const struct buffer *base)
{
    const char *root = manifest_find(base, MANIFEST_ROOT).path;
    if (!manifest_root_is(base, MANIFEST_ROOT_IMAGE))
        manifest_add_number(manifest, MANIFEST_STAMP, stamp_of(root), root);
    for (struct changes_record cow = manifest_find(base, MANIFEST_COW); cow.key;
         cow = manifest_find_next(base, cow))
        manifest_add_number(manifest, MANIFEST_STAMP, stamp_of(cow.value), cow.value);
}

static void list_if_changed(const struct buffer *manifest, const char *path, struct buffer *text)
{
    for (struct changes_record stamp = manifest_find(manifest, MANIFEST_STAMP); stamp.key;
         stamp = manifest_find_next(manifest, stamp)) {
        if (strcmp(stamp.path, path) != 0)
            continue;
        if (strtoull(stamp.value, NULL, 10) != stamp_of(path))
            buffer_printf(text, "%s%s", text->size ? ", " : "", path[1] ? TEXT_SHOW(path) : "its packages");
        return;
    }
}

void base_describe_drift(const struct buffer *manifest, const char *name, const struct buffer *base,
                         struct buffer *text)
{
    AUTO_BUFFER struct buffer list = BUFFER_INIT(KIB);
    if (!manifest_root_is(manifest, MANIFEST_ROOT_IMAGE))
        list_if_changed(manifest, manifest_find(manifest, MANIFEST_ROOT).path, &list);
    for (struct changes_record cow = manifest_find(manifest, MANIFEST_COW); cow.key;
         cow = manifest_find_next(manifest, cow))
        if (has_record(base, cow))
            list_if_changed(manifest, cow.value, &list);
    if (list.size)
        buffer_printf(text,
                      "since snapshot %s was taken, the host has changed %s; what the sandbox had not "
                      "changed there is as the host has it now",
                      name, list.data);
}
