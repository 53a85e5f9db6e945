#include "api/mcp/changes.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/mcp/excerpt.h"
#include "api/mcp/session.h"
#include "api/mcp/tools.h"
#include "base/fd.h"
#include "base/log.h"

/* Runs csbx with both of its outputs going to `*output`. Returns its pid, or -errno. */
static pid_t start_csbx(const char *const *words, int *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    AUTO_CLOSE int theirs = ends[1];
    *output = ends[0];
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)
                   ?: posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO)
                   ?: posix_spawn_file_actions_adddup2(&actions, theirs, STDERR_FILENO)
                   ?: posix_spawn(&child, session.launch.program, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code ? -code : child;
}

static bool has_succeeded(pid_t child)
{
    int status;
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && !status;
}

int tool_changes(struct call *call, struct error *error)
{
    if (!session.has_copies)
        return error_set(error, ENOENT,
                         "The sandbox has no copy of a directory of the user's (no --cow), so there "
                         "is nothing to compare with.");
    const char *only = call->request.arguments.path;
    const char *words[] = {"csbx",
                           "--root",
                           session.launch.place.root,
                           "changes",
                           "--sandbox",
                           session.name,
                           "--diff",
                           only && *only && strcmp(only, ".") != 0 ? "--only" : NULL,
                           only,
                           NULL};
    AUTO_CLOSE int output = -1;
    pid_t child = start_csbx(words, &output);
    if (child < 0)
        return error_system(error, -child, "cannot run csbx changes");
    AUTO_EXCERPT struct excerpt diff = excerpt_make(EXCERPT_FILE_BYTES);
    char chunk[64 * KIB];
    for (ssize_t size;
         call_await(call, output, TIME_NEVER) && (size = step_read(output, chunk, sizeof(chunk))) > 0;)
        excerpt_add(&diff, chunk, (size_t)size);
    if (call_is_cancelled(call))
        kill(child, SIGKILL);
    call->result.is_error = !has_succeeded(child);
    excerpt_take(&diff, "give path to see one file's changes", &call->result.text);
    if (call->result.is_error)
        return 0;
    if (!call->result.text.size)
        call_add_note(call, "no changes");
    else
        call_add_note(call, "when this server ends, the changes are kept for the user in %s",
                      session.changes);
    return 0;
}

void changes_announce(void)
{
    log_error("the changes to --cow folders will be kept in %s; until then, see csbx changes --sandbox %s",
              session.changes, session.name);
}

/* In doubt, it is not. */
static bool is_empty(const char *layer)
{
    AUTO_BUFFER struct buffer list = BUFFER_INIT(4 * KIB);
    AUTO_CLOSE int output = -1;
    pid_t child = start_csbx((const char *[]){"csbx", "changes", "--json", layer, NULL}, &output);
    if (child < 0)
        return false;
    int err = buffer_read_fd(&list, output);
    fd_close(&output);
    CLEANUP(json_free) struct json_document document = {0};
    struct error ignored;
    if (!has_succeeded(child) || err || json_parse(&document, buffer_text(&list), list.size, &ignored))
        return false;
    return !json_count(json_require(json_member(json_root(&document), "changes"))) && !json_result(&document);
}

void changes_hand_over(void)
{
    const char *layer = session.changes;
    if (!session.has_copies || access(layer, F_OK))
        return;
    if (!session.policy.changes && is_empty(layer) && !unlink(layer))
        return log_error("nothing was changed, so there are no changes to keep");
    log_error("the changes are in %s; csbx changes %s --diff shows them", layer, layer);
    for (size_t i = 0; i < session.policy.mount_count; i++)
        if (session.policy.mounts[i].kind == POLICY_COPY_ON_WRITE)
            log_error("to apply them: csbx changes %s --apply %s", layer, session.policy.mounts[i].source);
}
