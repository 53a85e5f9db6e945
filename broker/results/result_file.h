/*
 * Creates a job's result files on the host: the audit log, the report and the changes. No symlink in the path
 * is followed, since an earlier job could have planted it, and the place must not be writable by this job.
 * Only their owner can read the files, since they hold commands' arguments and the job's files.
 */
#pragma once

#include <limits.h>

#include "base/buffer.h"
#include "oci/config.h"

struct result_file {
    int directory; /* has to stay open */
    char name[NAME_MAX + 1];
    char draft[32]; /* its temporary name while it is being written */
};

#define RESULT_FILE_INIT ((struct result_file){.directory = -1})

/*
 * Checks the absolute `path`, and removes the file that an earlier job left there. Call while the host's tree
 * is in view. Without a `config`, no job will run. `overlay` says that writes to the root stay in the
 * sandbox. Errors start with `option`.
 */
int result_file_prepare(struct result_file *file, const char *option, const char *path,
                        const struct oci_config *config, bool overlay, struct error *error);

/* Whether two absolute paths, of which either may be NULL, name one entry of a directory. It need not exist.
 */
bool result_file_same_path(const char *a, const char *b);

/* Returns a descriptor for writing a new file under another name, or -errno. */
int result_file_begin(struct result_file *file);
/* Gives that file its name if `err` is 0, and otherwise removes it. Returns `err` or another -errno. */
int result_file_end(struct result_file *file, int err);
/* Both steps, for a file that holds `text`. Returns 0 or -errno. */
int result_file_write(struct result_file *file, const struct buffer *text);

/* Has result_file_prepare() refuse the file for as long as `fd`, from result_file_begin(), is open. */
void result_file_claim(int fd);
