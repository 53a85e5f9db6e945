#include "base/timestamp.h"

#include <stdio.h>

#define SECONDS_PER_DAY 86400

static int days_in_month(int year, int month)
{
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month] + (month == 1 && year % 4 == 0 && (year % 100 || year % 400 == 0));
}

struct timestamp timestamp_format(int64_t time, bool exact)
{
    int year = 1970, month = 0, day = (int)(time / SECOND / SECONDS_PER_DAY);
    int second = (int)(time / SECOND % SECONDS_PER_DAY);
    while (day >= days_in_month(year, month)) {
        day -= days_in_month(year, month);
        month = (month + 1) % 12;
        year += !month;
    }
    char fraction[16] = "";
    if (exact)
        snprintf(fraction, sizeof(fraction), ".%09d", (int)(time % SECOND));
    struct timestamp stamp;
    snprintf(stamp.text, sizeof(stamp.text), "%04d-%02d-%02dT%02d:%02d:%02d%.10sZ", year % 10000, month + 1,
             day % 100 + 1, second / 3600, second / 60 % 60, second % 60, fraction);
    return stamp;
}
