/*
 * Secrets in the command that reads them. A value lies only in memory that a fork gets zeroed and a core dump
 * leaves out, and from there it goes to csbx-proxy over a socket that the broker passes on unread. Functions
 * return 0 or -errno. Their messages name the secret, and never hold a value.
 */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"
#include "policy/policy.h"
#include "protocol/proxy_messages.h"

#define SECRETS_MAX_SHOWN_BYTES (16 * MIB)

/* Zeroed, it has none. */
struct secrets {
    struct proxy_secret *items;
    size_t count;
};

/* Wipes the values. */
void secrets_free(struct secrets *secrets);

/* Appends the host paths that a config shows to its guests, in the form that the next function takes. */
void secrets_list_shown(const struct oci_config *config, struct buffer *shown);

/*
 * Reads the value of each name among `rules` (policy/secret_rule.h), and refuses a file that guests can see.
 * Then it wipes the values from this process's environment, so it is not for a program with threads.
 */
int secrets_read(const struct policy_list *rules, const struct buffer *shown, struct secrets *out,
                 struct error *error);

/* Refuses a config that hands a value to its guests, and makes the stand-ins, as NAME=VALUE in its memory. */
int secrets_make_stand_ins(struct secrets *secrets, struct oci_config *config, struct oci_strings *out,
                           struct error *error);

/* Gives them to the proxy of the broker at the other end of `control`. */
int secrets_deliver(const struct secrets *secrets, int control, struct error *error);
