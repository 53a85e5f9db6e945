/* Git's settings. git itself parses them, so that no file can mean one thing here and another there. */
#pragma once

#include "base/buffer.h"

#define GIT_CONFIG_MAX_BYTES MIB

struct git_setting {
    struct git_setting *next;
    const char *key; /* with its section and its last part in lower case */
    const char *value;
};

/*
 * The settings of the file `fd`, without those that it includes; or with a negative `fd`, the user's and the
 * system's. They are in the arena. Returns 0, -EINVAL if git refuses the file, or another -errno.
 */
int git_config_read(int fd, struct git_setting **out);
/* Whether it is known to name no command, no file of further settings and no directory of hooks. */
bool git_setting_is_harmless(const struct git_setting *setting);
