/*
 * `csbx serve`: E2B's API on the library of lasting sandboxes. One address serves three things that E2B keeps
 * apart: the control API, which takes the key; the API of envd, E2B's agent inside a sandbox, which takes
 * that sandbox's token; and the guests' own ports. No agent runs here: the server does envd's work from
 * outside.
 *
 * Each connection has a thread, and handlers block. All that must outlast the server is kept with the
 * sandboxes, so it may be killed at any moment. docs/serve.md is the manual.
 */
#pragma once

#include "api/launch.h"
#include "policy/egress.h"

#define SERVER_KEY_BYTES 256
#define SERVER_ADDRESS_BYTES 64

/* The results that `csbx up` writes to a file, and that the server puts in a directory for each kind. */
enum server_result {
    RESULT_AUDIT,
    RESULT_REPORT,
    RESULT_CHANGES,
    RESULT_KINDS,
};

/* Constant once the first thread has started. */
struct server {
    struct launch launch;
    char address[SERVER_ADDRESS_BYTES]; /* ADDRESS:PORT, which also marks the sandboxes that are its own */
    char domain[EGRESS_NAME_BYTES + 8]; /* NAME[:PORT], under which a guest's port is PORT-ID.NAME */
    char key[SERVER_KEY_BYTES];
    bool has_tls;
    size_t max_sandboxes, max_connections, max_snapshots;
    const char *result_directories[RESULT_KINDS]; /* each may be NULL */

    /* What the operator's options and policy files have chosen. */
    bool has_user, has_workdir, has_root;
};

extern struct server server;
