/*
 * The rules of --secret: "NAME@HOST[:PORT][,file=PATH]". A rule says where a value comes from and where it
 * may go, and never holds one. Users do mistake the two, so no message quotes more of a rule than its NAME.
 */
#pragma once

#include "policy/egress.h"

#define SECRET_NAME_BYTES 64
#define SECRET_FILE_OPTION ",file="

struct secret_rule {
    char name[SECRET_NAME_BYTES];
    bool has_host;
    struct egress_rule host; /* one name, one address or localhost; its `text` is NULL */
    const char *file;        /* a part of the rule's text; NULL for the caller's variable NAME */
};

/* Returns 0 or -EINVAL. The host may be missing, as it is in a rotation. */
int secret_rule_parse(const char *text, struct secret_rule *out, struct error *error);
/* The same for the rule of a policy, which needs a host. */
int secret_rule_check(const char *text, struct error *error);
