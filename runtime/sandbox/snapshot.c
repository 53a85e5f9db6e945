/* The calls of snapshot.h that need only the store. */
#include "runtime/sandbox/snapshot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "runtime/container/store.h"
#include "runtime/sandbox/sandbox.h"
#include "runtime/sandbox/snapshot_info.h"
#include "snapshot/base.h"
#include "snapshot/stored.h"

_Static_assert(SNAPSHOT_NAME_BYTES == STORED_NAME_BYTES, "one rule for names");

int snapshot_check_name(const char *name, struct error *error)
{
    return stored_check_name(name, error);
}

struct snapshot_info snapshot_info_make(const char *name, const struct buffer *manifest,
                                        const struct snapshot_header *header)
{
    struct snapshot_info info = {.created = (int64_t)manifest_number(manifest, MANIFEST_CREATED),
                                 .files = header->node_count,
                                 .bytes = header->data_bytes};
    snprintf(info.name, sizeof(info.name), "%s", name);
    text_show(manifest_find(manifest, MANIFEST_SANDBOX).value, info.sandbox, sizeof(info.sandbox));
    base_name_root(manifest, info.root, sizeof(info.root));
    return info;
}

static int describe(int store, const char *name, struct snapshot_info *info, struct error *error)
{
    AUTO_STORED struct stored_snapshot snapshot = STORED_SNAPSHOT_INIT;
    if (stored_open(&snapshot, store, name, error))
        return -error->code;
    *info = snapshot_info_make(name, &snapshot.manifest, snapshot_reader_header(snapshot.reader));
    return 0;
}

int snapshot_describe(const struct sandbox_place *place, const char *name, struct snapshot_info *info,
                      struct error *error)
{
    AUTO_CLOSE int store = store_open(place->store, ".", false, error);
    return store < 0 && store != -ENOENT ? store : describe(store, name, info, error);
}

static int compare_ages(const void *left, const void *right)
{
    const struct snapshot_info *one = left, *other = right;
    return (one->created > other->created) - (one->created < other->created)
               ?: strcmp(one->name, other->name);
}

static int list(const struct sandbox_place *place, bool images, struct buffer *infos, struct error *error)
{
    AUTO_BUFFER struct buffer names = BUFFER_INIT(GIB);
    AUTO_CLOSE int store = store_open(place->store, ".", false, error);
    if ((store < 0 && store != -ENOENT) || stored_list(store, images, &names, error))
        return -error->code;
    stored_sweep(store);
    size_t start = infos->size;
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        struct snapshot_info info = {.damaged = true};
        snprintf(info.name, sizeof(info.name), "%s", names.data + at);
        int err = describe(store, names.data + at, &info, error);
        if (err == -EMFILE || err == -ENFILE || err == -ENOMEM)
            return err;
        if (err != -ENOENT)
            buffer_append(infos, &info, sizeof(info));
    }
    if (infos->failed)
        return error_set(error, ENOMEM, "out of memory");
    if (infos->size > start)
        qsort(infos->data + start, (infos->size - start) / sizeof(struct snapshot_info),
              sizeof(struct snapshot_info), compare_ages);
    return 0;
}

int snapshot_list(const struct sandbox_place *place, struct buffer *infos, struct error *error)
{
    return list(place, false, infos, error);
}

int snapshot_list_images(const struct sandbox_place *place, struct buffer *infos, struct error *error)
{
    return list(place, true, infos, error);
}

int snapshot_delete(const struct sandbox_place *place, const char *name, struct error *error)
{
    AUTO_CLOSE int store = store_open(place->store, ".", false, error);
    return store < 0 && store != -ENOENT ? store : stored_delete(store, name, error);
}

void snapshot_describe_drift(const struct sandbox_place *place, const char *name, struct buffer *text)
{
    struct error ignored;
    AUTO_STORED struct stored_snapshot snapshot = STORED_SNAPSHOT_INIT;
    AUTO_CLOSE int store = store_open(place->store, ".", false, &ignored);
    if (!stored_open(&snapshot, store, name, &ignored))
        base_describe_drift(&snapshot.manifest, name, &snapshot.manifest, text);
}

bool snapshot_is_owned(const struct sandbox *sandbox, const char *name)
{
    size_t length = strlen(sandbox->name);
    return oci_pairs_find(&sandbox->settings.labels, SNAPSHOT_OWNER_LABEL) &&
           !strncmp(name, sandbox->name, length) && name[length] == '.';
}

int snapshot_delete_owned(const struct sandbox *sandbox, struct error *error)
{
    if (!oci_pairs_find(&sandbox->settings.labels, SNAPSHOT_OWNER_LABEL))
        return 0;
    AUTO_BUFFER struct buffer infos = BUFFER_INIT(GIB);
    int err = snapshot_list(&sandbox->place, &infos, error);
    buffer_for_each (info, &infos, struct snapshot_info) {
        struct error failure;
        if (snapshot_is_owned(sandbox, info->name) &&
            snapshot_delete(&sandbox->place, info->name, &failure) && failure.code != ENOENT) {
            *error = failure;
            err = -failure.code;
        }
    }
    return err;
}
