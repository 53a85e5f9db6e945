#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cli/creation.h"

static const char help[] =
    "Usage: csbx [FLAG...] run [OPTION...] BUNDLE/\n"
    "       csbx [FLAG...] run [OPTION...] ID\n"
    "\n"
    "Runs a bundle, passes standard streams and signals through, and exits with its status.\n"
    "A word without a slash is an id for the bundle in the working folder if there is one\n"
    "there, and otherwise a folder.\n"
    "\n"
    "  -d, --detach           return once the container has started\n"
    "  --keep                 do not delete the container when it has ended\n" CREATION_HELP
    "  --no-subreaper         changes nothing: no process of a sandbox can be orphaned to csbx\n";

static bool names_a_bundle(const char *word)
{
    return strchr(word, '/') || !strcmp(word, ".") || !strcmp(word, "..") ||
           (access("config.json", F_OK) && !access(word, F_OK));
}

int cli_run(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    CLEANUP(creation_free) struct creation creation = {.policy_files.limit = MIB};
    struct container_request *request = &creation.request;
    bool no_subreaper;
    const struct cli_flag flags[] = {
        CREATION_FLAGS(creation),
        {"detach", 'd', .given = &request->io.detached},
        {"keep", .given = &request->keep},
        {"no-subreaper", .given = &no_subreaper},
        {0},
    };
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    if (!creation.bundle && names_a_bundle(argv[optind]))
        creation.bundle = argv[optind];
    else
        request->id = argv[optind];
    if (!request->id && (request->io.detached || request->keep))
        return error_set(error, EINVAL, "--detach and --keep need an id: csbx run --bundle %s ID",
                         creation.bundle);
    return creation_prepare(&creation, options, error) ?: container_run(&creation.options, request, error);
}
