#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "runtime/cli/cli.h"

int cli_next_option(int argc, char **argv, const char *letters, const struct option *options,
                    struct error *error)
{
    opterr = 0;
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option != '?' && option != ':')
        return option;
    const char *word = argv[optind - 1];
    if (option == ':')
        error_set(error, EINVAL, "%s needs a value", word);
    else if (!strncmp(word, "--", 2))
        error_set(error, EINVAL, "unknown flag %s (see csbx --help)", word);
    else
        error_set(error, EINVAL, "unknown flag -%c (see csbx --help)", optopt);
    return '?';
}

int cli_print(const char *text)
{
    return fputs(text, stdout) < 0 || fflush(stdout);
}
