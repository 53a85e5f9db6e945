/* How --tools tells a toolchain's own files from what people keep beside them. */
#pragma once

#include <stdbool.h>

/* Whether it is, or leads to, an executable ELF file or a script with a "#!" line. */
bool tool_file_is_program(const char *path);

/* Whether its name is one that credentials, histories, logs or a user's settings have. */
bool tool_file_is_private(const char *path);

typedef void tool_file_visitor(void *context, const char *path);

/* Visits what matches `pattern`, a relative path with wildcards. It follows no symlink below `directory`. */
void tool_file_for_each(const char *directory, const char *pattern, tool_file_visitor *visit, void *context);
