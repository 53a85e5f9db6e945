/* Can this host, and this csbx, do what is asked? Each refusal says what is missing and how to get it. */
#pragma once

#include "runtime/container.h"

/* Refuses what would make the container less safe than its config says, and warns of what is left undone. */
int host_check_config(const struct oci_config *config, struct error *error);

int host_choose_platform(enum platform_choice choice, bool *notify, struct error *error);
