/* reach KIND: takes more and more of one thing, and prints what stops it and how many it got. */
#include "reach.h"

#define MAX_STEPS 1000000

char block[64 * KIB];

static struct kind {
    const char *name;
    int (*take)(int step);
} kinds[64], *kinds_end = kinds;

static const char *stated_outcome;

void register_kind(const char *name, int (*take)(int step))
{
    if (kinds_end == kinds + sizeof(kinds) / sizeof(*kinds))
        abort();
    *kinds_end++ = (struct kind){name, take};
}

int stop(const char *outcome)
{
    stated_outcome = outcome;
    return -1;
}

int fill(int fd)
{
    while (write(fd, block, sizeof(block)) > 0)
        continue;
    return errno == EAGAIN ? 0 : -1;
}

int main(int argc, char **argv)
{
    for (const struct kind *kind = kinds; argc == 2 && kind < kinds_end; kind++) {
        if (strcmp(argv[1], kind->name) != 0)
            continue;
        int step = 0;
        while (step < MAX_STEPS && kind->take(step) >= 0)
            step++;
        printf("%s %d\n", step == MAX_STEPS ? "unbounded" : stated_outcome ?: strerrorname_np(errno), step);
        return 0;
    }
    return 2;
}
