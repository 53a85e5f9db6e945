/* The options of `csbx update` that change a sandbox's network. */
#pragma once

#include "runtime/cli/cli.h"

/* Each buffer is a `list` of a struct cli_flag. */
struct network_flags {
    struct buffer allow, revoke, publish, unpublish;
    bool revoke_all;
};

#define NETWORK_FLAGS_INIT \
    ((struct network_flags){BUFFER_INIT(MIB), BUFFER_INIT(MIB), BUFFER_INIT(MIB), BUFFER_INIT(MIB), false})

void network_flags_free(struct network_flags *flags);
bool network_flags_are_given(const struct network_flags *flags);
/* Returns 0 or -errno. */
int network_flags_apply(const struct network_flags *flags, const char *root, const char *name,
                        struct error *error);

/* `rules` are the values of --secret, as `char *`. Returns 0 or -errno. */
int network_rotate_secrets(const struct buffer *rules, const char *root, const char *name,
                           struct error *error);
