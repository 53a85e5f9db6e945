/*
 * The secrets' values, and the swap of stand-ins for values in a request's fields. A secret belongs to the
 * hosts that its rules name. After a rotation its last few values are still known, since a server may have
 * stored them, and they are filtered from replies as the present one is.
 */
#pragma once

#include "policy/egress.h"
#include "protocol/proxy_messages.h"
#include "proxy/echo_filter.h"

/* Bit N stands for the Nth secret that was stored. */
typedef uint32_t secret_set;

/* Stores a secret, or rotates it. Returns 0 or -errno. */
int secrets_store(const struct proxy_secret *secret, struct error *error);
/* It changes with every call of secrets_store(). */
uint64_t secrets_generation(void);

secret_set secrets_of_host(const struct egress_destination *host);
const char *secrets_name(unsigned index);

/*
 * Appends a field's `value`, with the values of the secrets in `set` in place of their stand-ins, also inside
 * Basic credentials. It teaches `filter` to undo that. Returns the secrets that it has found.
 */
secret_set secrets_swap(secret_set set, struct reader value, struct buffer *out, struct echo_filter *filter);

/* Teaches `filter` each value of those secrets: plain, in base64, and escaped for a URL and for JSON. */
void secrets_teach(secret_set set, struct echo_filter *filter);
