#include "policy/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

/* Times the largest unit, that still fits in 128 bits. */
#define MAX_DIGITS 24

struct unit {
    const char *name;
    uint64_t scale;
};

/* Largest first, and of equal ones first that which is printed. */
static const struct unit size_units[] = {
    {"T", 1024 * GIB},
    {"TB", 1024 * GIB},
    {"Ti", 1024 * GIB},
    {"TiB", 1024 * GIB},
    {"G", GIB},
    {"GB", GIB},
    {"Gi", GIB},
    {"GiB", GIB},
    {"M", MIB},
    {"MB", MIB},
    {"Mi", MIB},
    {"MiB", MIB},
    {"K", KIB},
    {"KB", KIB},
    {"Ki", KIB},
    {"KiB", KIB},
    {"", 1},
    {"B", 1},
    {0},
};

static const struct unit duration_units[] = {
    {"d", 86400 * SECOND},
    {"h", 3600 * SECOND},
    {"m", 60 * SECOND},
    {"min", 60 * SECOND},
    {"s", SECOND},
    {"", SECOND},
    {"ms", MILLISECOND},
    {"us", MICROSECOND},
    {"ns", 1},
    {0},
};

static const struct {
    const struct unit *units;
    const char *expected;
} kinds[] = {
    [QUANTITY_COUNT] = {(const struct unit[]){{"", 1}, {0}}, "a whole number"},
    [QUANTITY_SIZE] = {size_units, "a size such as 512K, 256M or 1.5G"},
    [QUANTITY_DURATION] = {duration_units, "a duration such as 500ms, 10s or 1m30s"},
    [QUANTITY_THOUSANDTHS] = {(const struct unit[]){{"", 1000}, {0}}, "a number such as 0.5 or 2"},
};

/* Consumes digits onto the end of `*number`, and says how many there were. */
static size_t take_digits(const char **text, unsigned __int128 *number)
{
    size_t count = 0;
    for (; isdigit((unsigned char)**text); (*text)++, count++)
        *number = *number * 10 + (unsigned)(**text - '0');
    return count;
}

static const struct unit *take_unit(const char **text, const struct unit *units)
{
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    for (const struct unit *unit = units; unit->name; unit++) {
        if (strlen(unit->name) == length && !strncasecmp(*text, unit->name, length)) {
            *text += length;
            return unit;
        }
    }
    return NULL;
}

/* Programs that write JSON may spell a million as 1e6 or 1.0E+06. Without an exponent it gives 0. */
static int take_exponent(const char **text)
{
    if (tolower((unsigned char)**text) != 'e')
        return 0;
    const char *sign = *text + 1, *digits = sign + (*sign == '+' || *sign == '-');
    unsigned __int128 exponent = 0;
    size_t count = take_digits(&digits, &exponent);
    if (!count || count > 2)
        return 0;
    *text = digits;
    return *sign == '-' ? -(int)exponent : (int)exponent;
}

/* Consumes a number and its unit. Returns 0, -EINVAL or -ERANGE. */
static int take_part(enum quantity_kind kind, const char **text, bool first, unsigned __int128 *sum)
{
    unsigned __int128 number = 0;
    size_t whole = take_digits(text, &number), decimals = 0;
    if (**text == '.') {
        (*text)++;
        decimals = take_digits(text, &number);
        if (!decimals)
            return -EINVAL;
    }
    int exponent = take_exponent(text);
    if (**text == ' ' && isalpha((unsigned char)(*text)[1]))
        (*text)++;
    const struct unit *unit = take_unit(text, kinds[kind].units);
    if (!(whole + decimals) || !unit)
        return -EINVAL;
    /* In "1h30" the 30 would be seconds, which its writer hardly meant. */
    if (!unit->name[0] && (!first || **text))
        return -EINVAL;
    if (whole + decimals > MAX_DIGITS)
        return -ERANGE;

    number *= unit->scale;
    for (exponent -= (int)decimals; exponent < 0; exponent++, number /= 10)
        if (number % 10 && unit->scale == 1)
            return -EINVAL;
    for (; exponent && number <= QUANTITY_MAX; exponent--)
        number *= 10;
    *sum += number;
    return *sum > QUANTITY_MAX ? -ERANGE : 0;
}

int quantity_parse(enum quantity_kind kind, const char *text, uint64_t *out, struct error *error)
{
    unsigned __int128 sum = 0;
    const char *rest = text;
    int err = take_part(kind, &rest, true, &sum);
    while (!err && *rest)
        err = kind == QUANTITY_DURATION ? take_part(kind, &rest, false, &sum) : -EINVAL;
    if (err == -ERANGE)
        return error_set(error, ERANGE, "\"%.80s\" is too large, or has too many digits", text);
    if (err)
        return error_set(error, EINVAL, "expected %s, found \"%.80s\"", kinds[kind].expected, text);
    *out = (uint64_t)sum;
    return 0;
}

struct quantity_text quantity_format(enum quantity_kind kind, uint64_t value)
{
    struct quantity_text out;
    for (const struct unit *unit = kinds[kind].units; unit->name; unit++) {
        if (value % unit->scale == 0 && (value || !unit->name[0])) {
            snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", value / unit->scale, unit->name);
            return out;
        }
    }
    /* Only thousandths have no unit of 1. */
    int length = snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%03" PRIu64, value / 1000, value % 1000);
    while (out.text[--length] == '0')
        out.text[length] = '\0';
    return out;
}
