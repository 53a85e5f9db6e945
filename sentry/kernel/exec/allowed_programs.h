/*
 * --allow-exec: the list of programs that guests may run. The paths are resolved once, before any guest runs.
 * From then on the list means those files, with the contents that they had then. Linux would do this in a
 * security module's bprm_check hook.
 */
#pragma once

#include "protocol/plan.h"
#include "sentry/vfs/file.h"

int programs_start(const struct oci_strings *layers, size_t layer_count, struct caller *caller,
                   struct error *error);

/* The VFS's `file_rewritten` callback: if the inode is an allowed program, it is one no longer. */
void programs_note_rewritten(const struct inode *inode);

/*
 * Whether the file may not run as a program, a script or a script's interpreter. This and the next function
 * record the refusal.
 */
bool programs_refuse(const struct caller *caller, const struct file *file);
/* The loader of an allowed program may load, though it may not run as a program. */
bool programs_refuse_loader(const struct caller *caller, const struct file *file);

/* After a rollback, allows the programs whose files are as they were at the start, and no others. */
void programs_find_again(struct caller *caller);
