/* What `create` and `run` share. */
#pragma once

#include "runtime/cli/cli.h"

struct creation {
    /* As the flags give them. */
    const char *bundle, *preserve_fds;
    struct buffer policy_files; /* of `char *` */
    bool no_pivot, no_new_keyring;

    struct container_request request;
    struct runtime_options options;
};

#define CREATION_FLAGS(creation) \
    {"bundle", 'b', .value = &(creation).bundle}, {"policy", .list = &(creation).policy_files}, \
        {"console-socket", .value = &(creation).request.io.console_socket}, \
        {"pid-file", .value = &(creation).request.pid_file}, \
        {"preserve-fds", .value = &(creation).preserve_fds}, {"no-pivot", .given = &(creation).no_pivot}, \
    { \
        "no-new-keyring", .given = &(creation).no_new_keyring \
    }

#define CREATION_HELP \
    "  -b, --bundle DIR       the bundle's folder (default: the working folder)\n" \
    "  --policy FILE          hold the container to the rules in that file; can be repeated\n" \
    "  --console-socket PATH  send the terminal's master to that Unix socket\n" \
    "  --pid-file FILE        write there the pid that stands for the container\n" \
    "  --preserve-fds N       also pass N descriptors from 3 on\n" \
    "  --no-new-keyring       changes nothing: a sandbox has no keyring\n"

/* Checks the flags, and loads the config and the policy. Returns 0 or -errno. */
int creation_prepare(struct creation *creation, const struct runtime_options *options, struct error *error);
void creation_free(struct creation *creation);
