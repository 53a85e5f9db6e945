#include "policy/changes_context.h"

#include "protocol/changes_layer.h"

void changes_append_context(struct buffer *out, const struct policy *policy, const char *root)
{
    for (const struct policy_mount *mount = policy->mounts; mount < policy->mounts + policy->mount_count;
         mount++)
        if (mount->kind == POLICY_COPY_ON_WRITE)
            changes_append_record(
                out, (struct changes_record){CHANGES_SOURCE, mount->source, mount->destination + 1});
    if (root)
        changes_append_record(out, (struct changes_record){CHANGES_SOURCE, root, ""});
    const char *results[] = {policy->audit, policy->report, policy->changes};
    for (size_t i = 0; i < ARRAY_SIZE(results); i++)
        if (results[i])
            changes_append_record(out, (struct changes_record){CHANGES_RESULT, results[i], ""});
}
