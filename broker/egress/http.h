/*
 * Parses an HTTP/1 client's stream, request by request, and finds the host that each names. Anything that two
 * servers could frame differently is refused, since it would allow request smuggling.
 */
#pragma once

#include "broker/egress/finding.h"

enum http_stage {
    HTTP_HEAD,
    HTTP_CHUNK_SIZE,
    HTTP_CHUNK_END,
    HTTP_TRAILERS,
    HTTP_UPGRADING, /* to WebSocket, if the server agrees */
    HTTP_WEBSOCKET,
    HTTP_TUNNEL, /* what follows is like a new connection */
};

/* Zeroed, it is at the start of a connection. */
struct http_client {
    enum http_stage stage; /* once `body_left` has passed */
    uint64_t body_left;
};

enum http_likeness {
    HTTP_UNLIKE,
    HTTP_LIKE,
    HTTP_POSSIBLE, /* an unfinished line with no common method: another protocol may wait for an answer */
    HTTP_PROBABLE, /* an unfinished line with one */
};

/* Whether the first bytes of a connection are a request. */
enum http_likeness http_recognise(struct reader bytes);
struct finding http_next(struct http_client *client, struct reader bytes);
