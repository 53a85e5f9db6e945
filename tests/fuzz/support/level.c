#include <poll.h>

#include "base/memory.h"
#include "tests/fuzz/support/target.h"

#define RUNS 6
#define WATCHED_DESCRIPTORS 128

static size_t count_descriptors(void)
{
    struct pollfd all[WATCHED_DESCRIPTORS];
    size_t count = 0;
    for (int fd = 0; fd < WATCHED_DESCRIPTORS; fd++)
        all[fd] = (struct pollfd){.fd = fd};
    poll(all, WATCHED_DESCRIPTORS, 0);
    for (int fd = 0; fd < WATCHED_DESCRIPTORS; fd++)
        count += !(all[fd].revents & POLLNVAL);
    return count;
}

void target_run_level(void (*run)(struct reader input), struct reader input)
{
    for (int left = RUNS; left--;) {
        size_t bytes = memory_in_use(), descriptors = count_descriptors();
        run(input);
        if (memory_in_use() <= bytes && count_descriptors() <= descriptors)
            return;
        if (!left)
            fprintf(stderr, "each run leaves %zd bytes and %zd descriptors behind\n", memory_in_use() - bytes,
                    count_descriptors() - descriptors);
    }
    abort();
}
