/*
 * A transport moves one side of a session over a socket, with TLS or without. Its socket is watched
 * edge-triggered, so it remembers whether that may be read and written.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/loop.h"
#include "proxy/http/session.h"

struct transport {
    struct loop_watch watch;
    SSL *tls; /* NULL for plain HTTP */
    struct session_side *side;
    struct buffer early;  /* bytes that came before the socket's */
    struct buffer unsent; /* TLS records */
    bool readable, writable;
    bool peer_finished;  /* the socket's input ends with what it holds */
    bool peer_gone;      /* it takes no more; output is discarded */
    bool established;    /* the handshake is over */
    bool was_cut;        /* the input has ended without TLS's closing alert */
    bool finished;       /* the end of the output has been sent, or is in `unsent` */
    const char *failure; /* why the handshake has failed, or NULL */
};

/* Takes over `fd` and `tls`, even if it returns false. */
bool transport_open(struct transport *transport, int fd, SSL *tls, struct session_side *side,
                    void (*ready)(struct loop_watch *watch, uint32_t events));
/* Harmless on one that is closed. */
void transport_close(struct transport *transport);
void transport_note_events(struct transport *transport, uint32_t events);

/* These two return whether they made progress. Receiving also drives the handshake. */
bool transport_receive(struct transport *transport);
bool transport_send(struct transport *transport);

bool transport_is_flushed(const struct transport *transport);
/* Once the output is out, ends it: with TLS's closing alert if `orderly`. Call it until it is flushed. */
void transport_finish(struct transport *transport, bool orderly);
