/* A session's channel (protocol/file_messages.h), for the files that implement files.h and copy.h. */
#pragma once

#include "runtime/sandbox/files.h"
#include "runtime/sandbox/files/accounts.h"

struct files_session {
    int channel;
    int control;      /* while this connection is open, the broker does not count the sandbox as idle */
    int interrupt;    /* -1, or a descriptor whose input ends the session with -EINTR */
    struct error end; /* why the session is over; with code 0 until then */
    char directory[PATH_MAX]; /* where relative paths start */
    char open_path[PATH_MAX]; /* of the open file, for messages */
    uint64_t written;
    struct files_user user;
    bool knows_home;
    struct accounts accounts;
    struct files_queue input, output;
};

/* A session that has sent nothing yet. Takes over `channel`, even if it returns NULL for lack of memory. */
struct files_session *files_session_create(int channel);

/* Ends the session for the reason `code`. Returns -code, or -ESRCH for a broken connection. */
int files_session_fail(struct files_session *session, int code, struct error *error);
/* Sets the error of `path`, or of `path`/`below` if that is not NULL. Returns -code. */
int files_path_error(struct error *error, int code, const char *path, const char *below);

/* Makes `path` absolute. Returns 0 or -errno. */
int files_resolve(const struct files_session *session, const char *path, char out[PATH_MAX],
                  struct error *error);

/* Queues a request, and sends all that is queued. */
int files_send(struct files_session *session, struct files_message request, struct error *error);
/* Queues a record. Returns 0 or -errno, which may be the failure of an earlier record. */
int files_send_record(struct files_session *session, const struct files_message *record, struct error *error);
/* Waits for a message other than FILES_ALIVE. Its parts last until the session is used again. */
int files_receive(struct files_session *session, struct files_message *out, struct error *error);
/*
 * Sends a request and takes its answer. `request.name`, if set, may be relative. An error in the answer is
 * the result. `answer` may be NULL.
 */
int files_ask(struct files_session *session, struct files_message request, struct files_message *answer,
              struct error *error);
