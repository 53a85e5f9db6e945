/*
 * Makes a running sentry issue any system call, as whoever had taken it over could. This is done from
 * outside, by ptrace, so the sentry is the shipped one with its own filter, namespaces, capabilities and
 * descriptors. It is killed when this process ends.
 */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/types.h>

/* Above the number of any descriptor that a sentry starts with. */
#define PUPPET_DESCRIPTORS 512

extern pid_t puppet_pid;

void puppet_seize(pid_t sentry);
/* Call next, for puppet_share(). */
void puppet_share_memory(void);
bool puppet_is_alive(void);

/* Returns the call's result or -errno; -ESRCH once the sentry has died. */
#define PUPPET(name, ...) puppet_call(SYS_##name, (long[6]){__VA_ARGS__})
long puppet_call(long number, const long arguments[6]);

/* A copy in memory that is at the same address in both processes. It lasts for many calls. */
void *puppet_share(const void *data, size_t size);
long puppet_text(const char *text);

/* A descriptor of this process for the sentry's `fd`, or -1. It serves to look at what the sentry holds. */
int puppet_inspect(int fd);

/* Prints a line about something that the sentry could do and must not, and makes the run fail. */
void breach(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Ends the run unless the condition holds, without which it would show nothing. */
void require(bool condition, const char *what);

/* The acts, each with its arguments from the command line. */
void act_on_files(char **arguments);
void act_on_network(char **arguments);
void act_flood(char **arguments);
void act_linger(char **arguments);
void act_as_proxy(char **arguments);
