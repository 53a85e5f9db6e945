#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cli/cli.h"

static const char help[] =
    "Usage: csbx [FLAG...] kill [--all] ID [SIGNAL]\n"
    "\n"
    "Sends a signal, by name or number, to a container's first process. The default is TERM.\n"
    "\n"
    "  -a, --all  send it to every process of the container\n";

/* The signal's number, or -1. */
static int parse_signal(const char *word)
{
    static const struct {
        const char *name;
        int number;
    } aliases[] = {{"IO", SIGIO}, {"IOT", SIGIOT}, {"CLD", SIGCLD}};

    if (*word && !word[strspn(word, "0123456789")]) {
        long number = strtol(word, NULL, 10);
        return number < NSIG ? (int)number : -1;
    }
    const char *name = strncasecmp(word, "SIG", 3) ? word : word + 3;
    for (int number = 1; number < NSIG; number++)
        if (sigabbrev_np(number) && !strcasecmp(name, sigabbrev_np(number)))
            return number;
    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
        if (!strcasecmp(name, aliases[i].name))
            return aliases[i].number;
    return -1;
}

int cli_kill(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    bool all = false;
    const struct cli_flag flags[] = {{"all", 'a', .given = &all}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 2}, error);
    if (err)
        return MIN(err, 0);
    const char *word = argv[optind + 1] ? argv[optind + 1] : "TERM";
    int signal = parse_signal(word);
    if (signal < 0)
        return error_set(error, EINVAL, "unknown signal \"%s\"", word);
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    return container_load(&container, options->state_root, argv[optind], CONTAINER_UNLOCKED, error)
               ?: container_signal(&container, signal, all, error);
}
