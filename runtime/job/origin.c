#include "runtime/job/origin.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/container/environment.h"
#include "runtime/container/store.h"
#include "runtime/job/image.h"
#include "runtime/sandbox/snapshot_mount.h"
#include "snapshot/base.h"
#include "snapshot/lookup.h"

void job_origin_close(struct job_origin *origin)
{
    buffer_free(&origin->base);
    image_settings_free(&origin->image);
    stored_close(&origin->snapshot);
    fd_close(&origin->mount);
    stored_sweep(origin->store);
    fd_close(&origin->store);
}

/* With both options, the snapshot has all that is needed, and the image only has to be the one under it. */
static int open_snapshot(struct job_origin *origin, const struct policy *policy, struct error *error)
{
    char path[PATH_MAX];
    store_find(path);
    origin->store = store_open(path, ".", policy->image, error);
    if (origin->store < 0 && (policy->image || origin->store != -ENOENT))
        return origin->store;
    if (policy->image) {
        if (job_image_open(policy->image, origin->store, path, &origin->snapshot, origin->name, error))
            return error_prefix(error, "--image");
        manifest_add(&origin->base, MANIFEST_ROOT, MANIFEST_ROOT_IMAGE, origin->name);
    }
    if (!policy->from)
        return 0;
    snprintf(origin->name, sizeof(origin->name), "%s", policy->from);
    return stored_open(&origin->snapshot, origin->store, policy->from, error) ? error_prefix(error, "--from")
                                                                              : 0;
}

static void add_default(struct job_origin *origin, const char *key, const char *given)
{
    if (given)
        manifest_add(&origin->base, key, given, "");
    else
        manifest_copy(&origin->base, &origin->snapshot.manifest, key);
}

static void describe_base(struct job_origin *origin, const struct policy *policy)
{
    struct buffer *base = &origin->base;
    const struct buffer *manifest = &origin->snapshot.manifest;
    origin->is_image = policy->image || (!policy->rootfs && manifest_root_is(manifest, MANIFEST_ROOT_IMAGE));
    if (policy->rootfs)
        manifest_add(base, MANIFEST_ROOT, MANIFEST_ROOT_DIRECTORY, policy->rootfs);
    else if (!origin->is_image)
        manifest_add(base, MANIFEST_ROOT, MANIFEST_ROOT_DEFAULT, "/");
    else if (!policy->image)
        manifest_copy(base, manifest, MANIFEST_ROOT);
    if (origin->is_image)
        manifest_copy(base, manifest, MANIFEST_IMAGE_CONFIG);
    for (const struct policy_mount *mount = policy->mounts; mount < policy->mounts + policy->mount_count;
         mount++)
        if (mount->kind == POLICY_COPY_ON_WRITE)
            manifest_add(base, MANIFEST_COW, mount->source, mount->destination);
    if (policy->tools)
        manifest_add(base, MANIFEST_TOOLS, "", "");
    add_default(origin, MANIFEST_USER, policy->user);
    add_default(origin, MANIFEST_WORKDIR, policy->workdir);
}

static int mount_snapshot(struct job_origin *origin, const struct policy *policy, struct error *error)
{
    const struct buffer *manifest = &origin->snapshot.manifest;
    AUTO_BUFFER struct buffer left_out = BUFFER_INIT(2 * KIB);
    if (base_check(manifest, origin->name, &origin->base, policy, &left_out, error))
        return error_prefix(error, "--from");
    if (left_out.size || left_out.failed)
        log_warning("snapshot %s opens no folder of the host by itself, so this sandbox lacks its "
                    "copy-on-write folders; to have them with the snapshot's changes, add%s",
                    origin->name, buffer_text(&left_out));
    base_note_left_out(&origin->base, manifest);
    if (origin->is_image && policy->tools)
        return error_set(error, EINVAL,
                         "--tools needs the host's programs, which an image replaces; use --ro");
    if (origin->is_image &&
        image_settings_parse(&origin->image, manifest_find(manifest, MANIFEST_IMAGE_CONFIG).value, error))
        return -error->code;
    AUTO_BUFFER struct buffer drift = BUFFER_INIT(2 * KIB);
    base_describe_drift(manifest, origin->name, &origin->base, &drift);
    if (drift.size)
        log_warning("%s", drift.data);
    origin->mount = snapshot_mount(snapshot_reader_directory(origin->snapshot.reader), error);
    return MIN(origin->mount, 0);
}

int job_origin_open(struct job_origin *origin, const struct policy *policy, struct error *error)
{
    if (policy->image && policy->rootfs)
        return error_set(error, EINVAL, "--image and --rootfs each name a root; give one");
    if ((policy->image || policy->from) && open_snapshot(origin, policy, error))
        return -error->code;
    describe_base(origin, policy);
    if (origin->base.failed)
        return error_set(error, ENOMEM, "out of memory");
    return origin->snapshot.reader ? mount_snapshot(origin, policy, error) : 0;
}

static int read_table(const struct job_origin *origin, const char *root, const char *path,
                      struct buffer *text, struct error *error)
{
    int err = origin->snapshot.reader ? snapshot_read_path(origin->snapshot.reader, path, text) : -ENOENT;
    if (err == -ENOENT && !origin->is_image)
        job_user_read_table(root, path, text);
    return err && err != -ENOENT ? stored_fail(origin->name, -err, error) : 0;
}

int job_origin_find_user(const struct job_origin *origin, const struct policy *policy, struct job_user *user,
                         struct buffer *groups, struct error *error)
{
    const char *given = manifest_find(&origin->base, MANIFEST_USER).value;
    bool is_images = !*given && origin->is_image && *origin->image.user;
    const char *text = is_images ? origin->image.user : given, *root = policy->rootfs ?: "/";
    if (!*text && !policy->rootfs && !origin->is_image)
        return 0;
    CLEANUP(job_user_tables_free)
    struct job_user_tables tables = JOB_USER_TABLES_INIT(origin->is_image ? "the image's " : root);
    if (read_table(origin, root, "/etc/passwd", &tables.users, error) ||
        read_table(origin, root, "/etc/group", &tables.groups, error))
        return -error->code;
    if (job_user_look_up(*text ? text : "0", &tables, user, error))
        return policy->user
                   ? -error->code
                   : error_set(error, error->code,
                               "the %s user \"%s\" is not in /etc/passwd and /etc/group; give --user",
                               is_images ? "image's" : "snapshot's", TEXT_SHOW(text));
    /* As engines do, for a number that has no account and for a name without a group. */
    if (is_images && !user->listed && !strchr(text, ':'))
        user->gid = 0;
    if (origin->is_image && !strchr(text, ':'))
        job_user_list_groups(user->name, &tables.groups, groups);
    return 0;
}

void job_origin_apply(const struct job_origin *origin, struct job_draft *draft)
{
    if (!origin->snapshot.reader)
        return;
    const char *workdir = manifest_find(&origin->base, MANIFEST_WORKDIR).value;
    if (!*workdir && origin->is_image && strcmp(origin->image.workdir, "/") != 0)
        workdir = origin->image.workdir;
    if (*workdir)
        draft->config->process.cwd = draft_text(draft, "%s%s", *workdir == '/' ? "" : "/", workdir);
    if (!origin->is_image)
        return;
    AUTO_BUFFER struct buffer variables = BUFFER_INIT(MIB);
    json_for_each (item, origin->image.environment, JSON_ARRAY) {
        char *variable = draft_text(draft, "%s", json_string(item));
        if (*variable != '=' && strchr(variable, '='))
            buffer_append(&variables, &variable, sizeof(variable));
    }
    const struct oci_strings strings = {(char **)(void *)variables.data, variables.size / sizeof(char *)};
    draft->failed |= variables.failed || environment_add(draft->config, strings);
}
