/* Adding to the environment of a config's process. */
#pragma once

#include "oci/config.h"

/* Each is NAME=VALUE, and replaces one of that name. The config then points at them. Returns 0 or -ENOMEM. */
int environment_add(struct oci_config *config, struct oci_strings variables);
