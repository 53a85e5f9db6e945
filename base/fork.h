/* fork() into new namespaces. */
#pragma once

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* `flags` are CLONE_ flags. The child must not depend on the C library's record of its thread id. */
static inline pid_t fork_with(unsigned long flags)
{
    return (pid_t)syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);
}
