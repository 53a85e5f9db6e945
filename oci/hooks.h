/* The `hooks` of a config.json. */
#pragma once

#include "oci/process.h"

/* In the order in which they run. */
enum oci_hook_stage {
    OCI_HOOK_PRESTART,
    OCI_HOOK_CREATE_RUNTIME,
    OCI_HOOK_CREATE_CONTAINER,
    OCI_HOOK_START_CONTAINER,
    OCI_HOOK_POSTSTART,
    OCI_HOOK_POSTSTOP,
    OCI_HOOK_STAGE_COUNT,
};

struct oci_hook {
    char *path;              /* absolute */
    struct oci_strings args; /* with argv[0], or empty */
    struct oci_strings env;
    unsigned timeout; /* in seconds; zero for none */
};

struct oci_hooks {
    struct oci_hook *items;
    size_t count;
};

/* The name that config.json gives a stage. */
const char *oci_hook_stage_name(enum oci_hook_stage stage);
