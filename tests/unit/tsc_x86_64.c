#include "sentry/arch/x86_64/tsc.h"

#include <unistd.h>

#include "base/clock.h"
#include "tests/check.h"

/* However long the sleeps take, the counter's advance lies between the inner and the outer time. */
TEST(the_calibrated_rate_is_the_counters_own)
{
    tsc_calibrate();
    usleep(5000);
    tsc_calibrate();

    int64_t outer = clock_now();
    uint64_t cycles = tsc_read();
    int64_t inner = clock_now();
    usleep(20000);
    inner = clock_now() - inner;
    cycles = tsc_read() - cycles;
    outer = clock_now() - outer;
    CHECK(tsc_cycles(inner) * 98 / 100 <= cycles && cycles <= tsc_cycles(outer) * 102 / 100);
}
