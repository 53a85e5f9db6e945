/*
 * The caller's trust store, against which servers are verified. OpenSSL 3 takes about a tenth of a second to
 * parse a system's roots, so each stays undecoded until a server's chain names it as an issuer.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"

/* Takes the certificates out of a PEM text. Returns false on failure. */
bool roots_load(const struct buffer *text);
/* Makes a TLS client whose handshake fails unless the server proves to be `host`. NULL on failure. */
SSL *roots_connect(const char *host);
