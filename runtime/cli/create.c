#include "runtime/cli/creation.h"

static const char help[] =
    "Usage: csbx [FLAG...] create [OPTION...] ID\n"
    "\n"
    "Builds a container from a bundle, up to a first process that waits for `csbx start`. The standard\n"
    "streams of this command become the container's.\n"
    "\n" CREATION_HELP;

int cli_create(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    CLEANUP(creation_free)
    struct creation creation = {.policy_files.limit = MIB, .request.io.detached = true};
    const struct cli_flag flags[] = {CREATION_FLAGS(creation), {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    creation.request.id = argv[optind];
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    return creation_prepare(&creation, options, error)
               ?: container_create(&container, &creation.options, &creation.request, error);
}
