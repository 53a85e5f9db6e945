#include "base/path.h"
#include "base/timestamp.h"
#include "runtime/cli/cli.h"
#include "runtime/container/durable.h"
#include "runtime/sandbox/sandbox.h"

static const char help[] = "Usage: csbx [FLAG...] state ID\n"
                           "\n"
                           "Prints the state of a container or a sandbox as JSON.\n";

static void describe_sandbox(const char *root, const char *name, struct json_writer *writer)
{
    struct sandbox_place place;
    struct sandbox_description description;
    struct error ignored;
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    if (sandbox_place_find(&place, root, &ignored) || sandbox_open(&sandbox, &place, name, &ignored))
        return;
    sandbox_describe(&sandbox, &description);
    json_open_object(writer, "sandbox");
    if (sandbox.settings.deadline != TIME_NEVER)
        json_put_string(writer, "deadline", timestamp_format(sandbox.settings.deadline, true).text);
    if (*description.reason)
        json_put_string(writer, "reason", description.reason);
    if (*description.message)
        json_put_string(writer, "message", description.message);
    json_put_string(writer, "log", PATH_JOIN(sandbox.container.record.durable, DURABLE_MESSAGES));
    json_close_object(writer);
}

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
    json_open_object(&writer, NULL);
    container_describe(&container, &writer);
    if (*container.record.durable)
        describe_sandbox(options->state_root, argv[optind], &writer);
    json_close_object(&writer);
    return cli_print_json(&writer, error);
}
