/*
 * SCM_RIGHTS and SCM_CREDENTIALS. These control messages refer to a task's descriptors and identity, which
 * the protocols cannot see. Linux: net/core/scm.c.
 */
#pragma once

#include "sentry/syscalls/socket.h"

/* Checks the message's control data, and sets its `rights` and `sender` from it. Returns 0 or -errno. */
int socket_control_import(struct task *task, const struct socket *socket, struct socket_message *message);
/* Gives the task as many of the received rights as it has room for, and names them in a control message. */
void socket_control_export(struct task *task, struct socket_message *message);
