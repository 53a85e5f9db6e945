#include "sentry/fs/changes/applied.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

struct applied_file {
    struct map_node node;
    struct applied_file *earlier;
    uint64_t origin; /* origins_identify(), when it was applied */
    char *value;
    size_t offset;
    char path[];
};

/* Copies the first name of `*path`, and moves past it. False if there is none. */
static bool take_name(const char **path, char name[NAME_MAX + 1])
{
    *path += strspn(*path, "/");
    size_t length = strcspn(*path, "/");
    snprintf(name, NAME_MAX + 1, "%.*s", (int)length, *path);
    *path += length;
    return length;
}

/* The key is worked out each time, since a rollback can change how paths are hashed. */
static uint64_t identify_origin(const struct applied_file *file, const struct origins *origins)
{
    struct origin_key key = {0};
    char name[NAME_MAX + 1];
    for (const char *rest = file->path + file->offset; take_name(&rest, name);)
        key = origin_key_below(key, name);
    return origins_identify(origins, key);
}

int applied_files_add(struct applied_files *files, const struct origins *origins,
                      struct changes_record record, size_t offset)
{
    size_t size = strlen(record.path) + 1;
    uint64_t hash = hash_bytes(0, record.path, size);
    struct applied_file *file = map_first(&files->by_path, hash, struct applied_file, node);
    char *value = memory_string(record.value);
    if (!value)
        return -ENOMEM;
    if (!file) {
        file = memory_alloc(sizeof(*file) + size);
        if (!file) {
            memory_free(value);
            return -ENOMEM;
        }
        file->earlier = files->latest;
        file->offset = offset;
        memcpy(file->path, record.path, size);
        files->latest = file;
        map_insert(&files->by_path, &file->node, hash);
    }
    file->origin = identify_origin(file, origins);
    memory_free(file->value);
    file->value = value;
    return 0;
}

/* The type of the file at `path` below `top`, 0 if there is none, or -errno. */
static long find_type(struct dentry *top, const char *path)
{
    AUTO_DENTRY struct dentry *at = dentry_get(top);
    for (char name[NAME_MAX + 1]; take_name(&path, name);) {
        struct dentry *child;
        int err = S_ISDIR(at->inode->mode) ? dentry_lookup(NULL, at, name, &child) : -ENOENT;
        if (err)
            return err == -ENOENT ? 0 : err;
        dentry_put(at);
        at = child;
    }
    return at->inode->mode & S_IFMT;
}

void applied_files_describe(const struct applied_files *files, const struct origins *origins,
                            struct dentry *top, struct buffer *manifest)
{
    for (const struct applied_file *file = files->latest; file; file = file->earlier) {
        const char *inside = file->path + file->offset;
        /* After a rollback the job can see the host's file anew, and then that is what it has changed. */
        uint64_t origin = identify_origin(file, origins);
        if (origin && origin != file->origin)
            continue;
        changes_append_record(manifest, (struct changes_record){CHANGES_APPLIED, file->value, file->path});
        long type = *file->value ? find_type(top, inside) : -ENOENT;
        if (!type || type == S_IFSOCK)
            changes_append_record(manifest, (struct changes_record){CHANGES_GONE, "", file->path});
    }
}
