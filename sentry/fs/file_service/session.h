/* What the files of the file service share. */
#pragma once

#include "protocol/hard_links.h"
#include "sentry/fs/file_service/draft.h"
#include "sentry/fs/file_service/walker.h"
#include "sentry/kernel/service.h"

/* What a request's handler or a step returns, besides 0 and -errno. */
enum {
    STEP_AGAIN = 1, /* no answer is due now */
    STEP_WAIT,      /* the same, and nothing can be done before the queue that it waits for is woken */
};

struct file_session {
    struct service_channel channel;
    struct timer turn;
    struct waiter waiter; /* for a busy file, or for a watch's events */
    bool started, waits;

    struct caller caller; /* without `fs` until FILES_BEGIN */
    struct io_counts counts;
    char xattr_prefix[NAME_MAX + 1]; /* empty if no extended attributes are wanted */

    /* The request or record in hand. Its parts lie in `input`, which is left alone until it is done. */
    struct files_message request;
    /* Takes that further. It may send one message with data and one without. NULL if there is none in hand.
     */
    int (*step)(struct file_session *session);
    struct files_message answer;

    struct file *file;         /* open for reading */
    uint64_t at, end;          /* what is left to send of it */
    uint64_t end_of_data;      /* where its next hole starts */
    struct files_status sent;  /* of the file whose contents are being sent */
    struct walker walker;      /* of FILES_GET, FILES_REMOVE and FILES_WATCH */
    struct hard_links links;   /* of FILES_GET */
    struct draft draft;        /* the file that is being written */
    struct buffer directories; /* of FILES_PUT: a struct path for each that is open, outermost first */
    int failure;               /* of a record, until the request that ends those */
    char path[PATH_MAX];       /* where that was; or an answer's `name` */
    char target[PATH_MAX];     /* an answer's `text` */
    struct buffer xattrs;      /* an answer's `data` */
    struct tree_watch *watch;

    struct files_queue input, output;
};

/*
 * The handler of a request is its first step, and may set another. One that returns FILE_BUSY is run again
 * later. With 0 or -errno the request is answered.
 */
typedef int file_handler(struct file_session *session);

/* file_service.c */

static inline void file_session_send(struct file_session *session, struct files_message message)
{
    files_queue_put(&session->output, &message);
}

/* Has the session take a turn whenever `queue` is woken, until the request is answered. */
void file_session_wait_for(struct file_session *session, struct wait_queue *queue);

/* requests.c */

/* acls.c */
/* Gives the record that ends a file or a directory of a copy the ACLs of `path`. It uses `xattrs`. */
void file_session_attach_acls(struct file_session *session, const struct path *path,
                              struct files_message *end);
/* Gives `path` the ACLs in the present record. Returns 0 or -errno. */
int file_session_set_acls(struct file_session *session, const struct path *path);

file_handler files_on_begin, files_on_xattrs, files_on_stat, files_on_mkdir, files_on_rename, files_on_remove;

/* The request's `name`, with `flags` and its own FILES_FOLLOW. */
struct location file_session_location(const struct file_session *session, unsigned flags);
/* With FILES_PARENTS in the request, makes the directories above `path`. Returns 0 or -errno. */
int file_session_make_parents(struct file_session *session, const char *path);
/* Fills in the status, target and extended attributes of `out`, which last until the next call. */
int file_session_describe(struct file_session *session, const struct path *path, struct files_message *out);

/* reading.c */

file_handler files_on_open, files_on_read, files_on_get;

/* writing.c */

file_handler files_on_create, files_on_commit, files_on_close, files_on_put, files_on_record;

/* watching.c */

file_handler files_on_watch;
/* Accepts NULL. */
void tree_watch_free(struct tree_watch *watch);
