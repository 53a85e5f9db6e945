/* Calls that do not block lose no result and never fail with EINTR, however often signals come. */
#include <stdlib.h>

#include "tests/abi/support.h"

#define ROUNDS 200000
/* Small enough for the pipe never to fill. */
#define BATCH 1000

static char byte_of_round(int round)
{
    return (char)(round % 251);
}

TEST(writes_and_stats_under_a_fast_timer_each_happen_once)
{
    struct pipe data = make_pipe(0);
    make_file("file", "text");
    catch_signal(SIGALRM, 0);
    tick_every(SECOND / 5000);
    const char *asked = getenv("ABI_STORM_ROUNDS");
    long rounds = asked ? strtol(asked, NULL, 10) : ROUNDS;
    for (int first = 0; first < rounds; first += BATCH) {
        for (int round = first; round < first + BATCH; round++) {
            struct stat status = {0};
            CHECK_EQ(write(data.writer, &(char){byte_of_round(round)}, 1), 1);
            CHECK_OK(stat("file", &status));
            CHECK_EQ(status.st_size, 4);
        }
        CHECK_EQ(read(data.reader, scratch, sizeof(scratch)), BATCH);
        for (int i = 0; i < BATCH; i++)
            CHECK_EQ(scratch[i], byte_of_round(first + i));
    }
    CHECK(caught[SIGALRM] >= 50);
}
