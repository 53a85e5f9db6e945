#include "sentry/arch/cycles.h"

#include "base/clock.h"

#define READING_TRIES 4
/* Readings that are this far apart give the rate to about a thousandth, and it is kept. */
#define CALIBRATION_SPAN MILLISECOND

struct reading {
    int64_t time;
    uint64_t cycles;
};

static double cycles_per_nanosecond;

/* The quickest of a few tries, since preemption can come between the clock and the counter. */
static struct reading take_reading(void)
{
    struct reading best = {0};
    int64_t shortest = TIME_NEVER;
    for (int i = 0; i < READING_TRIES; i++) {
        struct reading reading;
        reading.time = clock_now();
        reading.cycles = cycles_read();
        int64_t taken = clock_now() - reading.time;
        if (taken < shortest) {
            shortest = taken;
            best = reading;
        }
    }
    return best;
}

void cycles_calibrate(void)
{
    static struct reading first, latest;
    if (latest.time - first.time >= CALIBRATION_SPAN)
        return;
    latest = take_reading();
    if (!first.time)
        first = latest;
    else if (latest.time > first.time)
        cycles_per_nanosecond = (double)(latest.cycles - first.cycles) / (double)(latest.time - first.time);
}

uint64_t cycles_in(int64_t duration)
{
    return (uint64_t)((double)duration * cycles_per_nanosecond);
}
