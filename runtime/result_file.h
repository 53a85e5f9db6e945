/*
 * Where a job's results go on the host: the log, the report and the changes. No symbolic link is followed on
 * the way there, since an earlier job could have planted it, and the place is none that this job can write.
 */
#pragma once

#include <limits.h>

#include "oci/config.h"

struct result_file {
    int folder; /* has to stay open */
    mode_t mode;
    char name[NAME_MAX + 1];
    char draft[32]; /* the name that it has while it is being written */
};

#define RESULT_FILE_INIT ((struct result_file){.folder = -1})

/*
 * Checks the absolute `path`, and removes the file that an earlier job left there. Call while the host's tree
 * is in view, and under the user's umask. `overlay` says that writes to the root stay in the sandbox. Errors
 * start with `option`.
 */
int result_file_prepare(struct result_file *file, const char *option, const char *path,
                        const struct oci_config *config, bool overlay, struct error *error);

/* Returns a descriptor for writing a new file under another name, or -errno. */
int result_file_begin(struct result_file *file);
/* Gives that file its name if `err` is 0, and otherwise removes it. Returns `err` or another -errno. */
int result_file_end(struct result_file *file, int err);
