/*
 * Reads the reports of csbx-proxy, and turns them into audit records and lines for the user. The proxy parses
 * hostile bytes, so each report is checked. A broken proxy can still leave out or forge records of requests.
 */
#pragma once

#include "base/error.h"

/* Takes the first report. Returns the certificate of the proxy's authority, which is never freed, or NULL. */
char *proxy_reports_take_authority(int channel, const char *program, struct error *error);
/* Takes a later one. Returns 0, -EAGAIN if none waits, -EBADMSG for a damaged one, or another -errno. */
int proxy_reports_take(int channel);
