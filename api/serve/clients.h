/*
 * The open connections. Whenever the server waits for a client, the connection has a deadline, which its
 * phase sets. At the bound on connections, the one that has waited longest for a request makes room, so
 * clients that send nothing cannot keep others out. libmicrohttpd's own timeout is not used: it counts the
 * time that a handler blocks, and starts anew with each byte that trickles in.
 */
#pragma once

#include <microhttpd.h>

#include "base/macros.h"

/* Connections beyond --max-connections that are accepted only to be told so. */
#define CLIENTS_SPARE 64

enum client_phase {
    CLIENT_IDLE,      /* between requests */
    CLIENT_ASKING,    /* sends a request's head, and a body that is kept in memory */
    CLIENT_UPLOADING, /* owes the next piece of a body of any size */
    CLIENT_SERVED,    /* waits for the server, and has no deadline */
    CLIENT_STREAMING, /* has to read a piece of the reply */
};

struct client;

/* For MHD_OPTION_NOTIFY_CONNECTION and MHD_OPTION_URI_LOG_CALLBACK. */
void clients_notify(void *unused, struct MHD_Connection *connection, void **context,
                    enum MHD_ConnectionNotificationCode code);
void *clients_begin_request(void *unused, const char *target, struct MHD_Connection *connection);

/* NULL if there was no memory for it. */
struct client *client_of(struct MHD_Connection *connection);
int client_socket(const struct client *client);
/* The target of the current request as it was sent, with its query. */
const char *client_target(const struct client *client);
/* Whether it came when there was no room. */
bool client_is_surplus(const struct client *client);
void client_set_phase(struct client *client, enum client_phase phase);

/*
 * These bypass libmicrohttpd, and so are for the connection's own thread inside one of its callbacks. They
 * never wait, and return a length or -errno. After -EAGAIN, send the same bytes again. `size` for receiving
 * must hold a whole TLS record, or polling the socket would miss the rest.
 */
ssize_t client_receive(struct client *client, void *data, size_t size);
ssize_t client_send(struct client *client, const void *data, size_t size);

/*
 * Sends a whole reply by itself, and reads on for a moment, so that no reset overtakes the reply. The caller
 * then closes the connection. This is for a body that is still arriving, during which libmicrohttpd sends
 * none.
 */
void client_interrupt(struct client *client, unsigned status, const char *type, const void *body,
                      size_t size);

/* Ends the connections that are past their deadline. */
void clients_expire(void);
size_t clients_count(void);
