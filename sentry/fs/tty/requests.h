/* The ioctls of terminals. Each part has a table of the requests that it answers. */
#pragma once

#include "sentry/fs/tty/pty.h"

/* One ioctl in progress, on either side. */
struct request {
    struct caller *caller;
    struct process *process; /* the caller's */
    struct file *file;
    struct pty *pty;
    bool on_master;
    unsigned number;
    guest_address argument;
};

struct request_handler {
    unsigned number;
    long (*run)(const struct request *request); /* NULL ends a table */
};

/* Of jobs.c, settings.c and master.c. The last are for the master alone. */
extern const struct request_handler job_requests[], setting_requests[], master_requests[];

/* Serves the `ioctl` of a file whose data is a pty. */
long request_dispatch(struct caller *caller, struct file *file, bool on_master, unsigned number,
                      guest_address argument);

/* Copy from and to what the argument points at. Return 0 or -EFAULT. */
int request_get(const struct request *request, void *value, size_t size);
int request_put(const struct request *request, const void *value, size_t size);
int request_put_int(const struct request *request, int value);
