/*
 * The command's share in --proxy: it reads the variables, and finds the proxy's addresses with the host's
 * name service. A container's own /etc/hosts or name servers could otherwise have the login sent elsewhere.
 */
#pragma once

#include "policy/proxy_url.h"

/* `value` is the policy's, and `*out` stays NULL without one. Returns 0 or -errno. */
int upstream_proxy_prepare(const char *value, struct upstream_proxy **out, struct error *error);
void upstream_proxy_free(struct upstream_proxy **proxy);

/* Whether the caller's variables name a proxy. */
bool upstream_proxy_is_in_environment(void);
