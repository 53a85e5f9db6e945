/*
 * The value of --proxy: the upstream HTTP CONNECT or SOCKS5 proxy through which the broker makes outward
 * connections. It may hold a password, so no message quotes it.
 */
#pragma once

#include "policy/egress.h"

/* Besides a URL, the value may be one of these two. */
#define PROXY_FROM_ENVIRONMENT "env"
#define PROXY_FROM_VARIABLE "env:" /* and the name of a variable that has the URL */

#define PROXY_MAX_ADDRESSES 8

enum proxy_kind {
    PROXY_HTTP,
    PROXY_SOCKS5,
};

struct proxy_url {
    enum proxy_kind kind;
    char name[EGRESS_NAME_BYTES]; /* empty if the URL has an address */
    struct ip_endpoint endpoint;
    bool has_login;
    char user[256], password[4 * KIB];
};

/* All that the broker needs to use one. The command fills it in, since it sees the host's names and
 * variables. */
struct upstream_proxy {
    struct proxy_url url;
    struct ip_address addresses[PROXY_MAX_ADDRESSES];
    size_t address_count;
    char *no_proxy; /* see no_proxy.h; or NULL */
};

/* [SCHEME://][USER[:PASSWORD]@]HOST[:PORT][/]. Returns 0 or -EINVAL. */
int proxy_url_parse(const char *text, struct proxy_url *out, struct error *error);
/* The variable's name if `value` starts with PROXY_FROM_VARIABLE, or NULL. */
const char *proxy_url_variable(const char *value);
/* Overwrites the login with asterisks, as for an argument that the process list shows. */
void proxy_url_hide_login(char *text);
