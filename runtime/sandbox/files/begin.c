/* Opening a session with a sandbox. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "protocol/channel.h"
#include "runtime/sandbox/files/session.h"
#include "runtime/sandbox/sandbox.h"

static int act_as(struct files_session *session, uint64_t capabilities, const gid_t *groups, size_t size,
                  struct error *error)
{
    const struct files_message request = {FILES_BEGIN, .number = capabilities,
                                          .status = {.uid = session->user.uid, .gid = session->user.gid},
                                          .data = groups, .size = size};
    return files_ask(session, request, NULL, error);
}

/* As for a step, only root has capabilities. */
static int choose_user(struct files_session *session, const struct oci_process *process, const char *user,
                       struct error *error)
{
    AUTO_BUFFER struct buffer groups = BUFFER_INIT(FILES_MAX_DATA_BYTES);
    session->user.uid = process->uid;
    session->user.gid = process->gid;
    int err = act_as(session, process->uid ? 0 : process->capabilities.bounding, process->groups,
                     process->group_count * sizeof(gid_t), error);
    if (err || !user)
        return err;
    return accounts_find_user(session, user, &groups, error)
               ?: act_as(session, session->user.uid ? 0 : process->capabilities.bounding,
                         (const void *)groups.data, groups.size, error);
}

int files_begin(struct sandbox *sandbox, const char *user, struct files_session **out, struct error *error)
{
    const struct channel_request request = {CHANNEL_FILES, FILES_VERSION, SOCK_STREAM};
    AUTO_CLOSE int control = sandbox_connect(sandbox, error);
    int channel = control < 0 ? control : channel_connect(control, request, error);
    if (channel < 0)
        return channel;
    AUTO_FILES struct files_session *session = files_session_create(channel);
    if (!session)
        return error_set(error, ENOMEM, "out of memory");
    const struct oci_process *process = &sandbox->container.config->process;
    session->control = fd_take(&control);
    snprintf(session->directory, sizeof(session->directory), "%s", process->cwd);
    int err = choose_user(session, process, user, error);
    if (!err) {
        *out = session;
        session = NULL;
    }
    return err;
}

int files_override_permissions(struct files_session *session, const struct sandbox *sandbox,
                               struct error *error)
{
    return act_as(session, sandbox->container.config->process.capabilities.bounding, NULL, 0, error);
}
