/*
 * `csbx changes --sandbox`. csbx-archive, which lists and applies, asks an exporter that csbx has forked, and
 * that asks the sentry over a CHANNEL_CHANGES. Both links are SOCK_SEQPACKET and carry these requests. The
 * exporter answers each with a `struct error`, and the sentry with an int32_t errno.
 */
#pragma once

#include <limits.h>
#include <stdint.h>

#define LIVE_CHANGES_VERSION 1

/* The option by which csbx-archive learns its end of the link to the exporter. */
#define LIVE_CHANGES_OPTION "link-fd"

enum live_changes_type {
    /*
     * The exporter attaches the finished layer to its answer. To the sentry it sends a stream socket, for the
     * sentry's part of the layer (protocol/changes_layer.h).
     */
    LIVE_CHANGES_EXPORT,
    /* The same, once the sandbox has its own copy of each host file that applying the layer would take away.
     */
    LIVE_CHANGES_EXPORT_TO_APPLY,
    /* A file of CHANGES_APPLIED records is attached, which the sentry adds to all later layers. */
    LIVE_CHANGES_APPLIED,
};

struct live_changes_request {
    uint64_t type;
    uint64_t room;           /* for the sentry: as in `struct changes_channel` */
    char name[NAME_MAX + 1]; /* for the exporter: the sandbox's */
};
