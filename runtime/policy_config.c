#include "runtime/policy_config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

#include "runtime/environment.h"

/* A folder sorts before all that is inside it, and so cannot cover it. */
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

int policy_config_apply(struct oci_config *config, struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < config->annotations.count; i++) {
        const struct oci_pair *annotation = &config->annotations.items[i];
        if (policy_annotate(policy, annotation->key, annotation->value, error))
            return -error->code;
    }
    if (policy->workdir)
        config->process.cwd = policy->workdir;
    struct oci_strings variables = {policy->environment.items, policy->environment.count};
    if (!add_mounts(config, policy) || environment_add(config, variables))
        return error_set(error, ENOMEM, "out of memory");
    return 0;
}
