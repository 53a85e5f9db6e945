/*
 * A draft is a job's config under construction. It remembers running out of memory: check once, at the end.
 */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"

struct job_draft {
    struct oci_config *config;
    struct buffer mounts, files; /* of struct oci_mount and struct oci_file */
    bool failed;
};

/* The results last as long as the config. After a failure they are an empty string and NULL. */
char *draft_text(struct job_draft *draft, const char *format, ...) PRINTF_LIKE(2, 3);
void *draft_copy(struct job_draft *draft, const void *data, size_t size);

/* Adds a generated file, owned by root, and copies the strings. `text` is NULL for a directory. */
void draft_add_file(struct job_draft *draft, const char *path, mode_t mode, const char *text);
/* The same for a directory of the job's user. */
void draft_add_users_directory(struct job_draft *draft, const char *path, mode_t mode);
/*
 * If `path` is inside `home`, gives the user the directories between the two, which would otherwise be
 * root's.
 */
void draft_add_users_parents(struct job_draft *draft, const char *home, const char *path);
