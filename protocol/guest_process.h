/* What a guest's process looks like on the host: the broker makes it so, and the sentry relies on it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * A guest's host descriptors. They have nothing to do with the descriptors that it knows, and it can use none
 * of them by itself. Those below these three are lent for mmap.
 */
#define GUEST_FD_INJECTION_SOCKET 253 /* the ptrace platform's: loans arrive on it */
#define GUEST_FD_INJECTED 254         /* the seccomp platform's loan for an injected mmap */
#define GUEST_FD_STUB 255
#define GUEST_FD_LIMIT 256

/* How an injected mmap names its loan, so that the filter stops it. The host ignores the upper half. */
#define INJECTED_MMAP_FD (UINT64_C(1) << 32 | GUEST_FD_INJECTED)

/*
 * The spawner is a process with the guests' confinement and filter that calls clone over and over, and is
 * left stopped in that call. The sixth argument is the filter's listener at first, and later the last call's
 * result. Each child calls execve with these arguments.
 */
enum newborn_argument {
    NEWBORN_EMPTY, /* the address of a NUL byte */
    NEWBORN_ROOM,  /* that of NEWBORN_ROOM_BYTES, for the argv that the host is to show */
};
#define NEWBORN_ROOM_BYTES 16384

#define GUEST_MAX_PRESERVED 256

/* What a process starts with. Streams are pipes or sockets, never the host's files. */
struct guest_streams {
    int terminal;         /* the raw, non-blocking slave of a pty, or -1 */
    int stdio[3];         /* unused with a terminal */
    const int *preserved; /* become descriptors 3 and up, with the access that they have here */
    size_t preserved_count;
};
