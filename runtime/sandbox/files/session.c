#include "runtime/sandbox/files/session.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "protocol/control.h"

/* How long a sentry may go on saying that it is busy with one request. */
#define MAX_REQUEST_TIME (600 * SECOND)

struct files_session *files_session_create(int channel)
{
    struct files_session *session = memory_alloc(sizeof(*session));
    if (!session) {
        fd_close(&channel);
        return NULL;
    }
    fcntl(channel, F_SETFL, O_NONBLOCK);
    session->channel = channel;
    session->control = session->interrupt = -1;
    return session;
}

void files_end(struct files_session *session)
{
    if (!session)
        return;
    fd_close(&session->channel);
    fd_close(&session->control);
    accounts_free(&session->accounts);
    memory_free(session);
}

static void explain_end(struct error *end, int code)
{
    if (code == EPIPE || code == ECONNRESET)
        error_set(end, ESRCH, "the sandbox has ended, or was rolled back");
    else if (code == ETIMEDOUT)
        error_set(end, code, "the sandbox does not answer");
    else if (code == EPROTO)
        error_set(end, code, "the sandbox's sentry has sent something malformed");
    else
        error_system(end, code, "the sandbox's files");
}

int files_session_fail(struct files_session *session, int code, struct error *error)
{
    if (!session->end.code)
        explain_end(&session->end, code);
    *error = session->end;
    return -error->code;
}

int files_path_error(struct error *error, int code, const char *path, const char *below)
{
    const char *slash = below && *below && *path && path[strlen(path) - 1] != '/' ? "/" : "";
    /* These would pass for the end of the session. A guest's file gives none of them. */
    if (code == ESRCH || code == ETIMEDOUT || code == EPROTO)
        code = EIO;
    return error_system(error, code, "%s%s%s", TEXT_SHOW(path), slash, TEXT_SHOW(below ?: ""));
}

int files_resolve(const struct files_session *session, const char *path, char out[PATH_MAX],
                  struct error *error)
{
    const char *start = *path == '/' ? "" : session->directory;
    const char *slash = *path == '/' || !strcmp(start, "/") ? "" : "/";
    if (!*path)
        return error_set(error, ENOENT, "a path is empty");
    if (snprintf(out, PATH_MAX, "%s%s%s", start, slash, path) >= PATH_MAX)
        return files_path_error(error, ENAMETOOLONG, path, NULL);
    return 0;
}

/* Returns the channel's poll events, or -errno. */
static int wait_for(const struct files_session *session, short events, int64_t timeout)
{
    struct pollfd sources[] = {{session->channel, events, 0}, {session->interrupt, POLLIN, 0}};
    int ready = TEMP_FAILURE_RETRY(poll(sources, ARRAY_SIZE(sources), (int)(timeout / MILLISECOND)));
    if (ready <= 0)
        return ready ? -errno : -ETIMEDOUT;
    return sources[1].revents ? -EINTR : sources[0].revents;
}

static int flush(struct files_session *session, struct error *error)
{
    int err = -session->end.code;
    while (!err && (err = files_queue_send(&session->output, session->channel)) == -EAGAIN) {
        int events = wait_for(session, POLLOUT, CONTROL_TIMEOUT);
        err = MIN(events, 0);
    }
    return err ? files_session_fail(session, -err, error) : 0;
}

int files_send(struct files_session *session, struct files_message request, struct error *error)
{
    int err = files_queue_has_room(&session->output) ? 0 : flush(session, error);
    if (err)
        return err;
    files_queue_put(&session->output, &request);
    return flush(session, error);
}

int files_receive(struct files_session *session, struct files_message *out, struct error *error)
{
    int64_t deadline = 0;
    int err = -session->end.code;
    while (!err) {
        err = files_queue_take(&session->input, out);
        if (!err && out->type != FILES_ALIVE)
            return 0;
        if (err != -EAGAIN)
            continue;
        deadline = deadline ?: clock_now() + MAX_REQUEST_TIME;
        int events = clock_now() < deadline ? wait_for(session, POLLIN, CONTROL_TIMEOUT) : -ETIMEDOUT;
        err = events < 0 ? events : files_queue_receive(&session->input, session->channel);
        err = err == -EAGAIN ? 0 : err;
    }
    return files_session_fail(session, -err, error);
}

static const char *failed_path(const struct files_session *session, const struct files_message *message)
{
    return *message->name ? message->name : session->open_path;
}

int files_send_record(struct files_session *session, const struct files_message *record, struct error *error)
{
    if (!files_queue_has_room(&session->output)) {
        struct files_message failure = {0};
        int err = flush(session, error);
        if (!err && wait_for(session, POLLIN, 0) > 0)
            err = files_receive(session, &failure, error)
                      ?: failure.type == FILES_FAILED && failure.error
                         ? files_path_error(error, failure.error, failed_path(session, &failure), NULL)
                         : files_session_fail(session, EPROTO, error);
        if (err)
            return err;
    }
    files_queue_put(&session->output, record);
    return 0;
}

int files_ask(struct files_session *session, struct files_message request, struct files_message *answer,
              struct error *error)
{
    char path[PATH_MAX];
    struct files_message unwanted = {0};
    answer = answer ?: &unwanted;
    int err = request.name ? files_resolve(session, request.name, path, error) : 0;
    request.name = request.name ? path : NULL;
    if (!err)
        err = files_send(session, request, error) ?: files_receive(session, answer, error);
    if (!err && answer->type == FILES_FAILED)
        err = files_receive(session, answer, error);
    if (err)
        return err;
    if (answer->type != FILES_DONE)
        return files_session_fail(session, EPROTO, error);
    const char *subject = *answer->name || !request.name ? failed_path(session, answer) : path;
    return answer->error ? files_path_error(error, answer->error, subject, NULL) : 0;
}
