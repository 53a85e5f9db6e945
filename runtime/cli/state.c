#include "runtime/cli/cli.h"

static const char help[] = "Usage: csbx [FLAG...] state ID\n"
                           "\n"
                           "Prints the state of a container as JSON.\n";

int cli_state(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, NULL, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    if (container_load(&container, options->state_root, argv[optind], CONTAINER_UNLOCKED, error))
        return -error->code;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB);
    struct json_writer writer = json_writer_start(&text, true);
    container_describe(&container, &writer);
    return cli_print_json(&writer, error);
}
