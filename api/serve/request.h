/*
 * One HTTP request and its reply. A request belongs to its connection's thread.
 *
 * A handler either replies with one of the functions below and returns 0, or fills `request->error` and
 * returns -errno. The errno then chooses the status (see failure.c), and the route the error's format.
 */
#pragma once

#include <microhttpd.h>

#include "oci/json.h"
#include "oci/json_writer.h"
#include "runtime/sandbox/sandbox.h"

#define MAX_REPLY_BYTES (64 * MIB)

struct request;
struct instance;

typedef int request_handler(struct request *request);

enum route_kind {
    ROUTE_OPEN,    /* needs no key */
    ROUTE_CONTROL, /* needs the key; a body is JSON */
    /* These four are for a running sandbox, which is open in `request->sandbox`. Three need its token. */
    ROUTE_ENVD,   /* plain HTTP; at /files a signature stands for the token */
    ROUTE_UNARY,  /* a Connect call with one reply */
    ROUTE_STREAM, /* a Connect call that streams its replies (connect.h) */
    ROUTE_PORT,   /* for a guest's own server */
};

/* Tables of routes end with one that has no path. */
struct route {
    const char *method, *path; /* in the path, "*" matches a name and a final "**" all the rest */
    enum route_kind kind;
    request_handler *handle; /* called once the body is complete */
    /*
     * With `receive` the body may have any size, and is passed on in pieces instead of being kept. `begin` is
     * called before any of the body. After a failure of either, nothing more is called but
     * `request->release`.
     */
    request_handler *begin;
    int (*receive)(struct request *request, const char *data, size_t size);
};

/* Appends more of a reply to `out`, and may block. Returns 0, STREAM_END or -errno, which cuts the reply off.
 */
typedef int stream_filler(struct request *request, struct buffer *out);
#define STREAM_END 1

struct request {
    struct MHD_Connection *connection;
    struct client *client;
    const char *method, *path; /* the path is decoded, and has no query */
    const struct route *route;
    char parameter[512]; /* what the route's "*" matched */

    struct instance *instance; /* that the request is for, or NULL; the request holds a reference */
    struct sandbox sandbox;
    uint16_t port;    /* of a ROUTE_PORT */
    const char *user; /* that the client named, for files_begin() and step_start(); NULL for the default */
    char user_name[128];

    struct buffer body;
    struct json_document document; /* of a JSON body, or of the one message of a Connect call */
    struct error error;
    unsigned status; /* of the reply; before a failure, it overrides the one that the errno would choose */

    /* The handler's own. `release` is called with `state` at the request's end, however that comes. */
    void *state;
    void (*release)(void *state);

    /* The rest is private to the frame. */
    struct MHD_Response *response;
    bool failed;
    uint64_t discarded;
    struct buffer output;
    struct json_writer writer;
    struct {
        stream_filler *fill, *produce;
        size_t sent; /* of `output` */
        bool ended;
        int source;
        const char *keepalive_text;
        int64_t deadline, keepalive;
    } stream;
};

/* Both return NULL if there is no such thing. The value of a query's parameter is decoded. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

static inline struct json request_json(struct request *request)
{
    return json_root(&request->document);
}

/* For a failure whose status no errno chooses. Returns -errno. */
int request_fail(struct request *request, unsigned status, const char *format, ...) PRINTF_LIKE(3, 4);

/*
 * Waits for `events` on `fd`, for at most `timeout`. Returns 0, -ETIMEDOUT, or -ECONNRESET if the client has
 * gone. It sets no error.
 */
int request_wait(const struct request *request, int fd, short events, int64_t timeout);
bool request_is_abandoned(const struct request *request);

/* Starts a JSON reply, which request_reply_json() ends. The request owns the writer. */
struct json_writer *request_writer(struct request *request);

/* These return 0 or -errno. With no `type` the reply has no such header. */
int request_reply_json(struct request *request, unsigned status);
int request_reply(struct request *request, unsigned status, const char *type, const void *data, size_t size);
/* `size` may be MHD_SIZE_UNKNOWN. `fill` is called after the handler has returned, whenever the client has
 * room. */
int request_reply_stream(struct request *request, unsigned status, const char *type, uint64_t size,
                         stream_filler *fill);
/* Call it after one of those three. It refuses a value with a line break. */
int request_add_header(struct request *request, const char *name, const char *value);
