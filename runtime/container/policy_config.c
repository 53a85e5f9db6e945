#include "runtime/container/policy_config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "policy/env_file.h"
#include "policy/input_file.h"
#include "runtime/container/environment.h"

#define MAX_FILE_VARIABLES 4096

/* A directory sorts before all that is inside it, and so cannot cover it. */
static int compare_destinations(const void *left, const void *right)
{
    return strcmp(((const struct oci_mount *)left)->destination,
                  ((const struct oci_mount *)right)->destination);
}

static bool add_mounts(struct oci_config *config, const struct policy *policy)
{
    struct oci_mount *mounts =
        oci_config_allocate(config, config->mount_count + policy->mount_count, sizeof(*mounts));
    if (!mounts)
        return false;
    struct oci_mount *added = mempcpy(mounts, config->mounts, config->mount_count * sizeof(*mounts));
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        added[i] = (struct oci_mount){
            .type = OCI_MOUNT_BIND,
            .destination = mount->destination,
            .source = mount->source,
            .flags = MS_REC | MS_NOSUID | MS_NODEV | (mount->kind == POLICY_READ_ONLY ? MS_RDONLY : 0),
            .copy_on_write = mount->kind == POLICY_COPY_ON_WRITE,
            .stand_in = {true, config->process.uid, config->process.gid},
        };
    }
    qsort(added, policy->mount_count, sizeof(*added), compare_destinations);
    config->mounts = mounts;
    config->mount_count += policy->mount_count;
    return true;
}

static int add_environment_file(struct oci_config *config, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(INPUT_FILE_MAX_BYTES);
    AUTO_BUFFER struct buffer parsed = BUFFER_INIT(2 * INPUT_FILE_MAX_BYTES);
    if (input_file_read(path, &text, error))
        return -error->code;
    if (env_file_parse(buffer_text(&text), text.size, &parsed, error))
        return error_prefix(error, "%s", path);

    char *items[MAX_FILE_VARIABLES], *kept = oci_config_allocate(config, parsed.size, 1);
    struct oci_strings variables = {items, 0};
    if (!kept)
        return error_set(error, ENOMEM, "out of memory");
    memcpy(kept, buffer_text(&parsed), parsed.size);
    for (size_t at = 0; at < parsed.size; at += strlen(kept + at) + 1) {
        if (variables.count == MAX_FILE_VARIABLES)
            return error_set(error, E2BIG, "%s has more than %d variables", path, MAX_FILE_VARIABLES);
        items[variables.count++] = kept + at;
    }
    return environment_add(config, variables) ? error_set(error, ENOMEM, "out of memory") : 0;
}

int policy_config_apply(struct oci_config *config, struct policy *policy, struct error *error)
{
    /* A pod's rules are for its workloads. If they ended its pause container, the whole pod would go. */
    for (size_t i = 0; !config->is_pause && i < config->annotations.count; i++) {
        const struct oci_pair *annotation = &config->annotations.items[i];
        if (policy_annotate(policy, annotation->key, annotation->value, error))
            return -error->code;
    }
    if (policy->workdir)
        config->process.cwd = policy->workdir;
    for (size_t i = 0; i < policy->environment_files.count; i++)
        if (add_environment_file(config, policy->environment_files.items[i], error))
            return error_prefix(error, "--env-file");
    struct oci_strings variables = {policy->environment.items, policy->environment.count};
    if (!add_mounts(config, policy) || environment_add(config, variables))
        return error_set(error, ENOMEM, "out of memory");
    return 0;
}
