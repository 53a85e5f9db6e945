#include "runtime/cli/cli.h"

static const char help[] = "Usage: csbx [FLAG...] pause ID\n"
                           "\n"
                           "Suspends all processes of a container until `csbx resume`.\n";

int cli_pause(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, NULL, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    return container_load(&container, options->state_root, argv[optind], CONTAINER_LOCKED, error)
               ?: container_pause(&container, error);
}
