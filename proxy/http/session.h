/*
 * A session is the HTTP of one connection between a guest and a server, with no input or output of its own:
 * its owner fills two buffers and empties two others. It runs one exchange at a time, a request and its
 * reply, so a request that is sent ahead waits. request.c judges and rewrites what goes out, and reply.c
 * filters what comes back. Any refusal or failure ends the session.
 */
#pragma once

#include "base/net/http1_message.h"
#include "proxy/http/inflater.h"
#include "proxy/http/websocket.h"
#include "proxy/secrets.h"

/* A session takes no more from one side while it holds this much for the other. */
#define SESSION_HIGH_WATER (64 * KIB)
/* Its owner adds no more to an input that holds this much, which is enough for any head or whole frame. */
#define SESSION_MAX_INPUT_BYTES (80 * KIB)

/* One side's plain bytes. */
struct session_side {
    struct buffer input, output;
    bool ended; /* no more input will come */
};

enum exchange_stage {
    EXCHANGE_HEAD,
    EXCHANGE_BODY,
    EXCHANGE_DONE,
    EXCHANGE_UPGRADED, /* to WebSocket */
};

struct exchange {
    enum exchange_stage request_stage, reply_stage;
    struct buffer method, path; /* for the audit log */
    struct body request_body, reply_body;
    bool request_chunked, reply_chunked; /* as they are sent on */
    bool is_old, asks_for_websocket;
    bool is_open; /* the request has gone out, and is not yet in the audit log */
    bool is_last; /* the reply ends with the connection */
    unsigned status;
    uint64_t sent, received;

    secret_set secrets;  /* of the host */
    uint64_t generation; /* of the secrets, when the filter learnt them */
    struct echo_filter filter;
    struct inflater *inflater;
    struct websocket websocket;
};

struct session {
    struct proxy_order order;
    char host[PROXY_NAME_BYTES];                           /* the name, or else the address */
    char authority[PROXY_NAME_BYTES + sizeof("[]:65535")]; /* the host and the port */
    struct session_side guest, server;

    /* The owner sets these. Until one of the first two is set, no request is looked at. */
    bool server_is_ready; /* with TLS: its certificate has been verified */
    char server_failure[256];
    bool server_was_cut; /* its input has ended without TLS's closing alert */

    bool is_over;   /* all that remains is to send the outputs */
    bool is_broken; /* a message was cut short, so the guest must not see an orderly end */
    struct exchange exchange;
};

void session_init(struct session *session, const struct proxy_order *order);
/* Records an exchange that is still open. */
void session_free(struct session *session);
/* Does all that the inputs and the room in the outputs allow. Returns whether that was anything. */
bool session_advance(struct session *session);
/* Call the second once the server has been silent that long while `exchange.filter.held` is not empty. */
int64_t session_quiet_time(const struct session *session);
void session_release(struct session *session);

/* The remaining functions are for request.c and reply.c. */

struct egress_destination session_destination(const struct session *session);
/* Each of these two consumes a head or a piece of a body, or nothing if it has to wait. */
void request_advance(struct session *session, struct reader *input);
/* Returns true if it has made progress even without consuming anything. */
bool reply_advance(struct session *session, struct reader *input);
void reply_release(struct session *session);

/* Answers the guest in the server's place if it still can, and records a refusal. */
void session_refuse(struct session *session, unsigned status, const char *why);
/* The same for a fault of the server's, which the user is told of. */
void session_fail(struct session *session, const char *why);
/* Ends the session without an answer, as a direct connection would have ended. */
void session_cut(struct session *session, const char *why);
/* Writes the exchange's record, unless that is done. */
void session_record(struct session *session, const char *detail);
