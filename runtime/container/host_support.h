/* Can this host, and this csbx, do what is asked? Each refusal says what is missing and how to get it. */
#pragma once

#include "oci/config.h"

/* Refuses what would make the container less safe than its config says, and warns of what is left undone. */
int host_check_config(const struct oci_config *config, struct error *error);
/*
 * The part of that which a process document needs too: refuses or warns of the fields that csbx does not
 * decode.
 */
int host_check_undecoded(const struct oci_config *config, const char *source, struct error *error);
