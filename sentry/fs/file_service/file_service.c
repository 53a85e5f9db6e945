/* Sessions: their turns, and the passage of requests and answers. */
#include "sentry/fs/file_service/file_service.h"

#include <errno.h>

#include "sentry/fs/file_service/session.h"

#define MAX_SESSIONS 256
/* How long a session works before the guests' calls are looked at. */
#define TURN (500 * MICROSECOND)

static file_handler *const handlers[FILES_TYPES] = {
    [FILES_BEGIN] = files_on_begin,     [FILES_XATTRS] = files_on_xattrs,
    [FILES_STAT] = files_on_stat,       [FILES_OPEN] = files_on_open,
    [FILES_READ] = files_on_read,       [FILES_CREATE] = files_on_create,
    [FILES_COMMIT] = files_on_commit,   [FILES_CLOSE] = files_on_close,
    [FILES_MKDIR] = files_on_mkdir,     [FILES_RENAME] = files_on_rename,
    [FILES_REMOVE] = files_on_remove,   [FILES_GET] = files_on_get,
    [FILES_PUT] = files_on_put,         [FILES_WATCH] = files_on_watch,
    [FILES_ENTRY] = files_on_record,    [FILES_DATA] = files_on_record,
    [FILES_END_FILE] = files_on_record, [FILES_END_DIRECTORY] = files_on_record,
};

/*
 * The event loop takes one call of a guest's for each turn of a session, which would starve a busy guest. So
 * while guests make calls, a turn is followed by a rest of the same length, for all sessions.
 */
static struct {
    uint64_t clock; /* caller_clock() after the last turn, which each call of a guest's advances */
    int64_t until;
} rest;

static void wake(struct file_session *session)
{
    if (!session->turn.armed)
        loop_arm(&session->turn, MAX(clock_now(), rest.until));
}

static void on_woken(struct waiter *waiter, uint32_t events)
{
    wake(container_of(waiter, struct file_session, waiter));
}

static void stop_waiting(struct file_session *session)
{
    if (session->waits)
        waiter_remove(&session->waiter);
    session->waits = false;
}

void file_session_wait_for(struct file_session *session, struct wait_queue *queue)
{
    stop_waiting(session);
    session->waiter = (struct waiter){.events = EVENTS_ALL, .wake = on_woken};
    wait_queue_add(queue, &session->waiter);
    session->waits = true;
}

static void answer(struct file_session *session, int result)
{
    stop_waiting(session);
    walker_end(&session->walker);
    hard_links_free(&session->links);
    session->step = NULL;
    session->answer.type = FILES_DONE;
    session->answer.error = -result;
    if (session->request.type < FILES_ENTRY)
        file_session_send(session, session->answer);
}

/* These two return 0 after progress, -EAGAIN if the session has to wait, and else why it is over. */
static int take_request(struct file_session *session)
{
    int err = files_queue_take(&session->input, &session->request);
    if (err)
        return err == -EAGAIN ? files_queue_receive(&session->input, session->channel.watch.fd) : err;
    session->answer = (struct files_message){0};
    session->step = handlers[session->request.type];
    return session->step && (session->caller.fs || session->request.type == FILES_BEGIN) ? 0 : -EPROTO;
}

static int advance(struct file_session *session)
{
    if (!files_queue_has_room(&session->output))
        return files_queue_send(&session->output, session->channel.watch.fd);
    if (!session->step)
        return take_request(session);
    caller_begin(&session->caller);
    int result = session->step(session);
    if (result == FILE_BUSY)
        file_session_wait_for(session, &file_busy_queue);
    else if (result <= 0)
        answer(session, result);
    return result == FILE_BUSY || result == STEP_WAIT ? -EAGAIN : 0;
}

static void take_turn(struct timer *timer)
{
    struct file_session *session = container_of(timer, struct file_session, turn);
    int64_t start = clock_now(), now = start;
    if (start < rest.until) {
        wake(session);
        return;
    }
    bool guests_are_busy = caller_clock() != rest.clock;
    int err = 0;
    for (; !err && now - start < TURN; now = clock_now())
        err = advance(session);
    rest.clock = caller_clock();
    rest.until = guests_are_busy ? now + MIN(now - start, 4 * TURN) : 0;

    /* A client that waits for a long request has to hear that the sentry is not stuck. */
    if (!err && session->step && !session->output.end && session->request.type < FILES_ENTRY)
        file_session_send(session, (struct files_message){.type = FILES_ALIVE});
    int unsent = files_queue_send(&session->output, session->channel.watch.fd);
    if ((err && err != -EAGAIN) || (unsent && unsent != -EAGAIN))
        service_close(&session->channel);
    else if (!err)
        wake(session);
}

static void on_ready(struct service_channel *channel, uint32_t events)
{
    struct file_session *session = container_of(channel, struct file_session, channel);
    if (events & (EPOLLHUP | EPOLLERR) ||
        (!session->started && loop_add(&channel->watch, EPOLLIN | EPOLLOUT | EPOLLET))) {
        service_close(channel);
        return;
    }
    if (!session->started) {
        session->turn.expire = take_turn;
        session->directories = BUFFER_INIT(MIB);
        session->xattrs = BUFFER_INIT(FILES_MAX_XATTR_BYTES);
        session->started = true;
    }
    wake(session);
}

static void release(struct service_channel *channel)
{
    struct file_session *session = container_of(channel, struct file_session, channel);
    stop_waiting(session);
    loop_disarm(&session->turn);
    files_on_close(session);
    walker_end(&session->walker);
    hard_links_free(&session->links);
    tree_watch_free(session->watch);
    buffer_free(&session->xattrs);
    creds_release(&session->caller.creds);
    fs_context_put(session->caller.fs);
}

const struct service file_service = {FILES_VERSION, MAX_SESSIONS, sizeof(struct file_session), on_ready,
                                     release};
