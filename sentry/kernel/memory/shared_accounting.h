/*
 * Makes the guests' shared memory countable where no cgroup counts it. A process shows only the pages that it
 * has touched and still maps, so the count has to come from the objects themselves:
 *
 * - A shared anonymous mapping is given a nameless file in a tmpfs whose usage the broker reads.
 * - A memfd, which a System V segment is too, lies in no such tmpfs. The sentry measures each from time to
 *   time and publishes the sum. It keeps a closed one for as long as a mapping does.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/*
 * Whether this accounting is in use. If not, the other functions, except shared_usage_create_file(), may
 * still be called and count nothing.
 */
bool shared_usage_is_counted(void);

/* The file behind a shared anonymous mapping. Returns a host descriptor, which the caller owns, or -errno. */
int shared_usage_create_file(uint64_t size);
/* Whether that is the host's device number of such files. */
bool shared_usage_is_anonymous(dev_t host_device);

/* Counts a host memfd until shared_accounting_close_memfd(). Returns 0 or -ENOMEM. */
int shared_accounting_add_memfd(int memfd);
/* `for_guest` is a new open file of a memfd, which a guest is about to map. Returns 0 or -errno. */
int shared_accounting_note_mapping(int for_guest);
/* As fd_close(). */
void shared_accounting_close_memfd(int *memfd);
