/*
 * The programs by which a dump of inet sockets selects them (INET_DIAG_REQ_BYTECODE in Linux's
 * net/ipv4/inet_diag.c). Each operation tests the socket and jumps forward by its `yes` or its `no`. A socket
 * is selected if the last jump lands exactly on the program's end.
 */
#pragma once

#include "sentry/net/inet/inet.h"

/* Returns 0, -EINVAL for a malformed program, or -EPERM for one that tests marks. */
int inet_diag_filter_check(struct reader program);
/* An empty program selects every socket. */
bool inet_diag_filter_selects(struct reader program, const struct inet_socket *inet);
