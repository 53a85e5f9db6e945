#include "policy/quantity.h"

#include "base/clock.h"
#include "tests/check.h"

static uint64_t parsed(enum quantity_kind kind, const char *text)
{
    uint64_t value;
    struct error error;
    if (quantity_parse(kind, text, &value, &error))
        check_fail(__FILE__, __LINE__, "%s", error.text);
    return value;
}

static void check_refused(enum quantity_kind kind, int code, const char *const *texts)
{
    for (; *texts; texts++) {
        uint64_t value;
        struct error error;
        if (quantity_parse(kind, *texts, &value, &error) != -code || !strstr(error.text, *texts))
            check_fail(__FILE__, __LINE__, "\"%s\" was not refused as it should be", *texts);
    }
}

TEST(a_size_is_the_same_however_it_is_spelled)
{
    const char *spellings[] = {"256m",  "256M",  "256MiB",  "256MB",     "256Mi",     "256mib",
                               "256 M", "0.25G", "262144k", "268435456", "268435456B"};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        CHECK_EQ(parsed(QUANTITY_SIZE, spellings[i]), 256 * MIB);
    CHECK_EQ(parsed(QUANTITY_SIZE, "1.5T"), 1536 * GIB);
    CHECK_EQ(parsed(QUANTITY_SIZE, "010"), 10);
}

TEST(a_number_may_be_written_as_programs_print_floats)
{
    CHECK_EQ(parsed(QUANTITY_COUNT, "2000.0"), 2000);
    CHECK_EQ(parsed(QUANTITY_SIZE, "1e9"), 1000000000);
    CHECK_EQ(parsed(QUANTITY_THOUSANDTHS, "1.5E+00"), 1500);
    CHECK_EQ(parsed(QUANTITY_DURATION, "5e-02"), 50 * MILLISECOND);
    CHECK_EQ(parsed(QUANTITY_DURATION, "0.30000000000000004"), 300 * MILLISECOND);
}

TEST(the_parts_of_a_duration_add_up)
{
    CHECK_EQ(parsed(QUANTITY_DURATION, "10"), 10 * SECOND);
    CHECK_EQ(parsed(QUANTITY_DURATION, ".5"), 500 * MILLISECOND);
    CHECK_EQ(parsed(QUANTITY_DURATION, "500ms"), 500 * MILLISECOND);
    CHECK_EQ(parsed(QUANTITY_DURATION, "1.5m"), 90 * SECOND);
    CHECK_EQ(parsed(QUANTITY_DURATION, "1d1h1m1s"), 90061 * SECOND);
}

TEST(what_is_malformed_or_ambiguous_is_refused_and_quoted)
{
    check_refused(QUANTITY_SIZE, EINVAL,
                  (const char *[]){"", "M", "-1M", "+1M", "1.M", "1.5", "1,5G", "1e", "0x10", "256X", "1M1K",
                                   "1 000", "10s", NULL});
    check_refused(QUANTITY_DURATION, EINVAL,
                  (const char *[]){"", "s", "-1s", "1h30", "1:30", "10 parsecs", "inf", "1.2.3", "5G", NULL});
    check_refused(QUANTITY_COUNT, EINVAL, (const char *[]){"1.5", "1k", "many", NULL});
    check_refused(QUANTITY_THOUSANDTHS, EINVAL, (const char *[]){"500m", "50%", "nan", NULL});
}

TEST(a_large_number_does_not_wrap_around)
{
    check_refused(QUANTITY_SIZE, ERANGE,
                  (const char *[]){"18446744073709551617", "16777217T", "1e99", "9999999999999999999T",
                                   "340282366920938463463374607431768211457", NULL});
    check_refused(QUANTITY_DURATION, ERANGE, (const char *[]){"18446744074s", "10000d10000d", NULL});
}

TEST(the_printed_form_is_short_and_exact)
{
    CHECK_STR(quantity_format(QUANTITY_SIZE, 2 * GIB).text, "2G");
    CHECK_STR(quantity_format(QUANTITY_SIZE, 1536 * MIB).text, "1536M");
    CHECK_STR(quantity_format(QUANTITY_SIZE, 1025).text, "1025");
    CHECK_STR(quantity_format(QUANTITY_SIZE, 0).text, "0");
    CHECK_STR(quantity_format(QUANTITY_DURATION, 90 * SECOND).text, "90s");
    CHECK_STR(quantity_format(QUANTITY_DURATION, 1500 * MILLISECOND).text, "1500ms");
    CHECK_STR(quantity_format(QUANTITY_THOUSANDTHS, 10).text, "0.01");
    CHECK_STR(quantity_format(QUANTITY_THOUSANDTHS, 2000).text, "2");
}
