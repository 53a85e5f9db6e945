/*
 * From a directory of programs to all that they need. An installation is a directory with one toolchain in
 * it, such as a virtual environment, a conda prefix or a JDK. Its code is mounted part by part, so that the
 * settings and credentials at its top are never in the sandbox.
 */
#pragma once

#include "runtime/job/tools/view.h"

/* `path` is absolute, as on PATH. */
void tools_add_program_directory(struct tool_view *view, const char *path);
/* These two take real paths. */
void tools_add_installation(struct tool_view *view, const char *top);
/* Mounts a file or directory read-only, and masks the private names directly inside it. */
void tools_add_code(struct tool_view *view, const char *path);
