/*
 * The tools of catalog.h. Each runs in its call's thread, and fills in `call->result`. Or else it returns
 * -errno, and the error's text is the result. Either is read by a model, and so says what the model can do
 * next.
 */
#pragma once

#include "api/mcp/calls.h"
#include "runtime/sandbox/step.h"

typedef int tool_function(struct call *call, struct error *error);

/* commands.c */
tool_function tool_run, tool_read_output, tool_stop_command;
/* files.c */
tool_function tool_read_file, tool_write_file, tool_edit_file, tool_list_files;
/* snapshots.c */
tool_function tool_snapshot, tool_rollback;
/* changes.c */
tool_function tool_changes;

#define ONLY_THE_USER \
    "Only the user can change that, among the options of csbx mcp: do without it, or ask them."
