/*
 * --allow-exec. The paths are resolved once, before any guest runs, and from then on mean those files with
 * the bytes that they had then.
 */
#pragma once

#include "protocol/plan.h"
#include "sentry/vfs/file.h"

int programs_start(const struct oci_strings *layers, size_t layer_count, struct caller *caller,
                   struct error *error);

/* The VFS's `file_rewritten` callback: if the inode is an allowed program, it is one no longer. */
void programs_note_rewritten(const struct inode *inode);

/* Both record the refusal. The first is for a program, a script or the interpreter of one. */
bool programs_refuse(const struct caller *caller, const struct file *file);
/* The loader of an allowed program may load, though it may not run as a program. */
bool programs_refuse_loader(const struct caller *caller, const struct file *file);
