/* The host's side of a process's descriptors: its terminal or standard streams, and those it inherits. */
#pragma once

#include "broker/setup.h"
#include "runtime/io/console.h"
#include "runtime/io/streams.h"

/* As the flags give it. */
struct guest_io_request {
    bool detached;
    const char *console_socket; /* NULL if not given */
    size_t preserved_count;     /* at most GUEST_MAX_PRESERVED */
    uint64_t truncate;          /* --truncate-output, or 0 */
};

struct guest_io {
    struct console console;
    struct streams streams;
    struct guest_streams given; /* for the sandbox; valid until the streams are started */
    int preserved[GUEST_MAX_PRESERVED];
    int drain;        /* on which a broker asks for guest_io_drain(), or -1 */
    int64_t deadline; /* for the remaining output: see protocol/output_drain.h */
};

#define GUEST_IO_INIT ((struct guest_io){.console = CONSOLE_INIT, .drain = -1, .deadline = TIME_NEVER})

/* A detached terminal's master has gone to the console socket when this returns. Returns 0 or -errno. */
int guest_io_open(struct guest_io *io, const struct oci_process *process,
                  const struct guest_io_request *request, struct error *error);

/* Unless it is detached: starts base/loop, and copying in this process. Returns 0 or -errno. */
int guest_io_attach(struct guest_io *io, struct error *error);

/*
 * Call once the process has ended. Restores the user's terminal, and waits until the output has been written.
 */
struct drain_result guest_io_drain(struct guest_io *io);
/* The same, if that is still to do, and then for csbx's own messages. Harmless a second time. */
void guest_io_close(struct guest_io *io);
