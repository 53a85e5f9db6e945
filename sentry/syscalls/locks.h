#pragma once

#include "sentry/syscalls/handlers.h"

/* fcntl's F_GETLK, F_SETLK and F_SETLKW, and their F_OFD_ forms. */
long fcntl_lock(struct task *task, struct file *file, int command, guest_address argument);
