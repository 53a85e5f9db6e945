/*
 * Makes a directory whole or not at all. A child process fills a hidden directory beside the target, which
 * only the caller's user may enter. The parent then renames it, or removes it however the child has ended.
 */
#pragma once

#include "base/error.h"

/* Runs in the child. Returns 0 or -errno. */
typedef int draft_filler(int directory, const char *path, void *context, struct error *error);

/*
 * Refuses a `target` that exists. Returns 0, 1 if the child has failed and said why, or -errno. After Ctrl-C
 * or another such signal it cleans up and dies of that signal.
 */
int draft_directory_make(const char *target, draft_filler *fill, void *context, struct error *error);
