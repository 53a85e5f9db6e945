/*
 * The tools for snapshots. A model's names are stored behind the session's, so it can neither see nor replace
 * the user's snapshots. Only the call whose turn it is touches the list.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/mcp/session.h"
#include "api/mcp/tools.h"
#include "runtime/sandbox/snapshot.h"

#define MAX_SNAPSHOTS 16
#define NAME_BYTES 65

static char names[MAX_SNAPSHOTS][NAME_BYTES];
static size_t count, latest;

/* Returns `count` if there is none. */
static size_t find(const char *name)
{
    size_t index = 0;
    while (index < count && strcmp(names[index], name) != 0)
        index++;
    return index;
}

static const char *stored_name(const char *name, char out[SNAPSHOT_NAME_BYTES])
{
    snprintf(out, SNAPSHOT_NAME_BYTES, "%s.%.*s", session.name, NAME_BYTES - 1, name);
    return out;
}

static int refuse_with_names(int code, const char *reason, struct error *error)
{
    AUTO_BUFFER struct buffer list = BUFFER_INIT(MAX_SNAPSHOTS * (NAME_BYTES + 2));
    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s%s", i ? ", " : "", names[i]);
    return error_set(error, code, "%s The snapshots are: %s.", reason, buffer_text(&list));
}

int tool_snapshot(struct call *call, struct error *error)
{
    const char *name = call->request.arguments.name;
    char number[NAME_BYTES], stored[SNAPSHOT_NAME_BYTES];
    for (size_t next = count + 1; !name || !*name || (name == number && find(name) < count); next++) {
        snprintf(number, sizeof(number), "%zu", next);
        name = number;
    }
    if (strlen(name) >= NAME_BYTES || snapshot_check_name(name, error))
        return error_set(error, EINVAL,
                         "A name has up to %d letters, digits, '_', '.' and '-', and starts with a "
                         "letter or a digit.",
                         NAME_BYTES - 1);
    size_t index = find(name);
    if (index == MAX_SNAPSHOTS)
        return refuse_with_names(
            ENOSPC, "There is no room for another snapshot. Give the name of one to replace.", error);
    if (snapshot_replace(&call->sandbox, stored_name(name, stored), NULL, error))
        return error_prefix(error, "No snapshot was taken");
    snprintf(names[index], NAME_BYTES, "%s", name);
    count = MAX(count, index + 1);
    latest = index;
    buffer_printf(&call->result.text, "Saved the snapshot \"%s\".", name);
    return 0;
}

int tool_rollback(struct call *call, struct error *error)
{
    const char *name = call->request.arguments.name;
    char stored[SNAPSHOT_NAME_BYTES];
    if (!count)
        return error_set(error, ENOENT, "There is no snapshot yet. Take one with the snapshot tool.");
    size_t index = name && *name ? find(name) : latest;
    if (index == count)
        return refuse_with_names(ENOENT, "There is no snapshot of that name.", error);
    if (sandbox_rollback(&call->sandbox, stored_name(names[index], stored), error))
        return error_prefix(error, "The rollback failed");
    buffer_printf(&call->result.text,
                  "Rolled back to the snapshot \"%s\". All commands that were running have ended.",
                  names[index]);
    return 0;
}
