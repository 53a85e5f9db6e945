/* What the handlers of the socket calls share. Linux: net/socket.c. */
#pragma once

#include "sentry/net/socket/socket.h"
#include "sentry/syscalls/handlers.h"

/* The socket at `fd`, held as by task_file(). Returns 0, -EBADF or -ENOTSOCK. */
int task_socket(struct task *task, int fd, struct socket **out);

/*
 * Parks the call until the socket has `events`. Returns -EAGAIN once `timeout`, unless it is 0, has passed.
 */
long task_wait_socket(struct task *task, struct socket *socket, uint32_t events, int64_t timeout);

int guest_socket_address_read(struct task *task, guest_address from, int size, struct socket_address *out);
/* Writes as much of the address as `room` allows. */
int guest_socket_address_write(struct task *task, guest_address to, int room,
                               const struct socket_address *address);
/* The same, with the room at `size`, which is replaced by the address's own size. */
int guest_socket_address_return(struct task *task, guest_address to, guest_address size,
                                const struct socket_address *address);
