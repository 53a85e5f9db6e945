/*
 * The owner of an open file, who is sent SIGIO when it has O_ASYNC: F_SETOWN and F_SETSIG. The record is
 * freed with the file. Linux: struct fown_struct.
 */
#pragma once

#include "sentry/kernel/task.h"

struct file_owner {
    struct f_owner_ex target; /* its pid is 0 for nobody */
    int signal;               /* 0 for a plain SIGIO */
    int fd;                   /* for si_fd */
    struct ids
        setter; /* the ids of whoever set the owner, against which the signal's permission is checked */
    struct file *file;
    struct waiter waiter;
    struct file_dependent dependent;
};

/*
 * Whether O_ASYNC works on it. As in Linux, not on a signalfd or an epoll set, where the signal would be the
 * next event.
 */
bool file_owner_hears_events(const struct file *file);

/* Whether any open file has one. */
bool file_owner_exists(void);
/* NULL if the file has never had one. */
struct file_owner *file_owner_find(const struct file *file);
/* Makes it if need be. NULL without memory. */
struct file_owner *file_owner_get(struct file *file);
/* The same, and makes the task's process the target if there is none. */
struct file_owner *file_owner_for_task(struct task *task, struct file *file, int fd);
/* Returns 0 or -errno. */
int file_owner_set(struct task *task, struct file *file, struct f_owner_ex target);
/* Sends the signal for these epoll events. */
void file_owner_signal(const struct file_owner *owner, uint32_t events);
