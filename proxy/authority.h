/*
 * The certificate authority that guests trust for the proxy's hosts. It is made for one sandbox, its name
 * constraints hold it to the hosts of the rules, and its key exists only in this process's memory.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"

/* Makes it from `proxy_rules`, and appends its certificate as PEM. Returns false on failure. */
bool authority_create(struct buffer *certificate);
/* Makes the TLS server for a guest that asks for `host`, a name or an address. NULL on failure. */
SSL *authority_serve(const char *host);
