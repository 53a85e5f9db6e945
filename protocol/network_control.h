/*
 * What the memfd of a CONTROL_NETWORK request holds: entries, each of them one byte for its kind, a text in
 * the spelling of the command line, and a NUL. The broker applies all of them in order, or none. It then
 * replaces them with entries for what is in force, so a request without entries only asks.
 */
#pragma once

#include <string.h>

#include "base/buffer.h"

#define NETWORK_ENTRIES_MAX_BYTES (4 * MIB)

enum network_entry {
    NETWORK_ENTRY_ALLOW = '+', /* one of the owner's rules */
    NETWORK_ENTRY_DENY = 'd',  /* these two narrow those rules: see `struct egress_rules` */
    NETWORK_ENTRY_EXCEPT = 'x',
    /* Only in a request */
    NETWORK_ENTRY_REVOKE = '-',
    NETWORK_ENTRY_REVOKE_ALL = '*',
    NETWORK_ENTRY_WIDEN = 'w', /* drops all that is denied and excepted */
    NETWORK_ENTRY_UNPUBLISH = 'u',
    /* Only in a reply */
    NETWORK_ENTRY_PORT = 'p',
};

static inline void network_entry_add(struct buffer *entries, enum network_entry kind, const char *text)
{
    buffer_printf(entries, "%c%s%c", kind, text, '\0');
}

/* Iterates over the entries. Start with `previous` NULL. */
static inline const char *network_entry_next(const struct buffer *entries, const char *previous)
{
    size_t at = previous ? (size_t)(previous - entries->data) + strlen(previous) + 1 : 0;
    return at < entries->size ? entries->data + at : NULL;
}
