/*
 * The tools that `csbx mcp` offers, as one table. Both the schemas of tools/list and the checks on a call's
 * arguments are made from it. The descriptions are written for a language model.
 */
#pragma once

#include "oci/json.h"
#include "oci/json_writer.h"

enum tool {
    TOOL_RUN,
    TOOL_READ_OUTPUT,
    TOOL_STOP_COMMAND,
    TOOL_READ_FILE,
    TOOL_WRITE_FILE,
    TOOL_EDIT_FILE,
    TOOL_LIST_FILES,
    TOOL_SNAPSHOT,
    TOOL_ROLLBACK,
    TOOL_CHANGES,
    TOOL_COUNT,
};

#define RUN_DEFAULT_SECONDS 50

/* The arguments of any tool. One that was not given is NULL or zero. Strings belong to the JSON document. */
struct arguments {
    const char *command, *cwd, *path, *content, *old_string, *new_string, *name;
    uint64_t timeout, wait; /* in nanoseconds */
    uint64_t id, offset, limit, depth;
    bool background, replace_all;
};

/* Returns an enum tool, or -1. */
int catalog_find(const char *name);

/* `given` may be absent. A failure is left in its document. */
void catalog_decode(enum tool tool, struct json given, struct arguments *out);

/* Writes the member "tools". */
void catalog_describe(struct json_writer *writer);
