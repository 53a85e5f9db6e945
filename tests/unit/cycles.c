#include "sentry/arch/cycles.h"

#include <unistd.h>

#include "base/clock.h"
#include "tests/check.h"

/* However long the sleeps take, the counter's advance lies between the inner and the outer time. */
TEST(the_calibrated_rate_is_the_counters_own)
{
    cycles_calibrate();
    usleep(5000);
    cycles_calibrate();

    int64_t outer = clock_now();
    uint64_t cycles = cycles_read();
    int64_t inner = clock_now();
    usleep(20000);
    inner = clock_now() - inner;
    cycles = cycles_read() - cycles;
    outer = clock_now() - outer;
    CHECK(cycles_in(inner) * 98 / 100 <= cycles && cycles <= cycles_in(outer) * 102 / 100);
}
