#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cli/cli.h"

static const char help[] =
    "Usage: csbx [FLAG...] run BUNDLE/\n"
    "       csbx [FLAG...] run [--bundle DIR] ID\n"
    "\n"
    "Runs a bundle, passes standard streams and signals through, and exits with its status.\n"
    "A word without a slash is an id for the bundle in the working folder if there is one\n"
    "there, and otherwise a folder.\n";

static bool names_a_bundle(const char *word)
{
    return strchr(word, '/') || !strcmp(word, ".") || !strcmp(word, "..") ||
           (access("config.json", F_OK) && !access(word, F_OK));
}

int cli_run(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    static const struct option flags[] = {
        {"bundle", required_argument, NULL, 'b'}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *bundle = NULL;
    for (int flag; (flag = cli_next_option(argc, argv, ":b:h", flags, error)) != -1;) {
        if (flag != 'b')
            return flag == 'h' ? cli_print(help) : -error->code;
        bundle = optarg;
    }
    if (argc - optind != 1)
        return error_set(error, EINVAL,
                         "run takes one bundle folder or one id, and got %d (see csbx run --help)",
                         argc - optind);
    const char *id = !bundle && names_a_bundle(argv[optind]) ? NULL : argv[optind];
    bundle = !id ? argv[optind] : bundle ? bundle : ".";

    struct container_request request = {.id = id};
    return oci_config_load(bundle, &request.config, error) ?: container_run(options, &request, error);
}
