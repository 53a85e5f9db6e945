/*
 * Copying files and trees between the host and a running sandbox, with the conventions of `docker cp`. The
 * sandbox's side is a session of files.h. Modes, modification times, symlinks, hard links and holes are kept.
 * Owners, extended attributes and files' set-id bits are not, and devices and sockets are left out.
 *
 * A file is replaced only by a whole one. Below the two paths that are named, no symlink is followed on
 * either side. In the host's path, none is followed that the sandbox could have made.
 */
#pragma once

#include "base/error.h"

struct sandbox;

struct copy_request {
    const char *user;       /* as for files_begin() */
    const char *guest_path; /* a relative one starts at the sandbox's working directory */
    /* NULL for a tar archive, which is read from `stream` or written to it. Writing may raise SIGPIPE. */
    const char *host_path;
    int stream;
    bool follow;   /* the source, if that is a symlink */
    int interrupt; /* -1, or a descriptor whose input ends the copy with -EINTR */
    /* Called with a line about each file that is left out, whether or not that fails the copy. */
    void (*left_out)(const char *line, void *context);
    void *context;
};

/* Both go on past a source that cannot be read, and then return -ENODATA. Any other failure stops them. */
int sandbox_copy_in(struct sandbox *sandbox, const struct copy_request *request, struct error *error);
int sandbox_copy_out(struct sandbox *sandbox, const struct copy_request *request, struct error *error);
