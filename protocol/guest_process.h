/* The layout of a guest's process on the host. The broker sets it up, and the sentry relies on it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * A guest's descriptors on the host. They are unrelated to the descriptor table that the guest sees, and it
 * can use none of them by itself. The numbers below these three are for descriptors that the sentry injects
 * for mmap.
 */
#define GUEST_FD_INJECTION_SOCKET 253 /* ptrace platform: injected descriptors arrive on it */
#define GUEST_FD_INJECTED 254         /* seccomp platform: the file of an injected mmap */
#define GUEST_FD_STUB 255
#define GUEST_FD_LIMIT 256

/*
 * The descriptor argument of an injected mmap. The filter stops the call for its upper half, which the host
 * ignores.
 */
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
