/*
 * The client's side of an HTTP CONNECT (RFC 9110) or a SOCKS5 handshake (RFC 1928 and 1929), without any
 * input or output. The proxy's replies are hostile, and none of their text gets into a message.
 */
#pragma once

#include "policy/proxy_url.h"

#define TUNNEL_MAX_MESSAGE_BYTES (16 * KIB)

/* The reply that comes next. */
enum tunnel_stage {
    TUNNEL_HTTP_REPLY,
    TUNNEL_SOCKS_METHOD,
    TUNNEL_SOCKS_LOGIN,
    TUNNEL_SOCKS_REPLY,
    TUNNEL_OPEN,
    TUNNEL_FAILED,
};

/* Set the first three fields. */
struct tunnel_handshake {
    const struct proxy_url *proxy;
    const char *name; /* for the proxy to resolve, or empty */
    struct ip_endpoint destination;

    enum tunnel_stage stage;
    int error;       /* after a failure: the errno for the guest */
    char cause[128]; /* and what the proxy did, as in "refused the login" */
};

/* Appends the first message. */
void tunnel_handshake_begin(struct tunnel_handshake *handshake, struct buffer *request);
/*
 * Reads one reply from the start of `bytes`, and appends the next message, if there is one. Returns the
 * reply's size, or 0 if it is not whole or the handshake has failed. What follows the last reply is the
 * server's.
 */
size_t tunnel_handshake_read(struct tunnel_handshake *handshake, struct reader bytes, struct buffer *request);
