#include <limits.h>

#include "oci/decode.h"

static const char *const stage_names[OCI_HOOK_STAGE_COUNT] = {
    [OCI_HOOK_PRESTART] = "prestart",
    [OCI_HOOK_CREATE_RUNTIME] = "createRuntime",
    [OCI_HOOK_CREATE_CONTAINER] = "createContainer",
    [OCI_HOOK_START_CONTAINER] = "startContainer",
    [OCI_HOOK_POSTSTART] = "poststart",
    [OCI_HOOK_POSTSTOP] = "poststop",
};

const char *oci_hook_stage_name(enum oci_hook_stage stage)
{
    return stage_names[stage];
}

static void decode_hook(struct oci_decoder *decoder, struct json item, struct oci_hook *hook)
{
    hook->path = oci_copy_absolute_path(decoder, json_member(item, "path"));
    hook->args = oci_copy_each(decoder, json_member(item, "args"), oci_copy);
    hook->env = oci_copy_each(decoder, json_member(item, "env"), oci_copy);
    struct json timeout = json_member(item, "timeout");
    hook->timeout = (unsigned)json_signed(timeout, 1, INT_MAX);
}

void oci_decode_hooks(struct oci_decoder *decoder, struct json section)
{
    for (int stage = 0; stage < OCI_HOOK_STAGE_COUNT; stage++) {
        struct json array = json_member(section, stage_names[stage]);
        struct oci_hooks *hooks = &decoder->config->hooks[stage];
        hooks->items = oci_allocate(decoder, json_count(array), sizeof(*hooks->items));
        json_for_each (item, array, JSON_ARRAY)
            decode_hook(decoder, json_require(item), &hooks->items[hooks->count++]);
    }
}
