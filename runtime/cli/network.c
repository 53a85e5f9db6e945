#include "runtime/cli/network.h"

#include <errno.h>

#include "runtime/sandbox/network.h"

static const char help[] =
    "Usage: csbx [FLAG...] network [--format table|json] NAME\n"
    "\n"
    "Prints a sandbox's published ports and its network rules, which csbx update changes.\n"
    "\n"
    "  -f, --format FORMAT  table (default), with a line for each, or json\n";

/* A container that an engine has made has rules too, if its policy gives them. Pausing it freezes its broker.
 */
static int open_either(struct sandbox *sandbox, const char *root, const char *name, struct error *error)
{
    struct sandbox_place place;
    int err = sandbox_place_find(&place, root, error) ?: sandbox_open(sandbox, &place, name, error);
    if (err != -EMEDIUMTYPE)
        return err;
    enum container_status status = container_status(&sandbox->container);
    if (status == CONTAINER_PAUSED)
        return error_set(error, EBUSY, "the container %s is paused; resume it first", name);
    return status == CONTAINER_STOPPED ? error_set(error, ESRCH, "container not running") : 0;
}

void network_flags_free(struct network_flags *flags)
{
    buffer_free(&flags->allow);
    buffer_free(&flags->revoke);
    buffer_free(&flags->publish);
    buffer_free(&flags->unpublish);
}

bool network_flags_are_given(const struct network_flags *flags)
{
    return flags->revoke_all || flags->allow.size || flags->revoke.size || flags->publish.size ||
           flags->unpublish.size;
}

static struct policy_list list_of(const struct buffer *values)
{
    return (struct policy_list){(char **)(void *)values->data, values->size / sizeof(char *)};
}

int network_flags_apply(const struct network_flags *flags, const char *root, const char *name,
                        struct error *error)
{
    struct sandbox_network_change change = {flags->revoke_all, list_of(&flags->revoke),
                                            list_of(&flags->allow), list_of(&flags->unpublish),
                                            list_of(&flags->publish)};
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    if (open_either(&sandbox, root, name, error))
        return -error->code;
    if (change.publish.count && !*sandbox.container.record.durable)
        return error_set(error, EPERM, "--publish: a container's ports are published by its engine");
    return sandbox_update_network(&sandbox, &change, error);
}

int network_rotate_secrets(const struct buffer *rules, const char *root, const char *name,
                           struct error *error)
{
    struct policy_list list = list_of(rules);
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    return open_either(&sandbox, root, name, error) ?: sandbox_rotate_secrets(&sandbox, &list, error);
}

/* With `json` NULL, it appends lines to `text`. */
static void describe(const char *key, const struct buffer *values, struct buffer *text,
                     struct json_writer *json)
{
    if (json)
        json_open_array(json, key);
    for (size_t at = 0; at < values->size; at += strlen(values->data + at) + 1) {
        /* The rules of --allow-http come among those of --allow-net, and only they have a space. */
        if (!strchr(values->data + at, ' ') == !strcmp(key, "allow-http"))
            continue;
        if (json)
            json_put_string(json, NULL, values->data + at);
        else
            buffer_printf(text, "%-11s%s\n", key, values->data + at);
    }
    if (json)
        json_close_array(json);
}

static void describe_all(const struct sandbox_network *network, struct buffer *text, struct json_writer *json)
{
    describe("publish", &network->ports, text, json);
    describe("allow-net", &network->allowed, text, json);
    describe("allow-http", &network->allowed, text, json);
    describe("deny-net", &network->denied, text, json);
    describe("except-net", &network->excepted, text, json);
}

int cli_network(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    const char *format = NULL;
    const struct cli_flag flags[] = {{"format", 'f', .value = &format}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    int is_json = cli_choice("--format", format, (const char *[]){"table", "json", NULL}, error);
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    CLEANUP(sandbox_network_free) struct sandbox_network network = {0};
    if (is_json < 0 || open_either(&sandbox, options->state_root, argv[optind], error) ||
        sandbox_describe_network(&sandbox, &network, error))
        return -error->code;

    AUTO_BUFFER struct buffer text = BUFFER_INIT(64 * MIB);
    if (!is_json) {
        describe_all(&network, &text, NULL);
        return cli_print_buffer(&text, error);
    }
    struct json_writer json = json_writer_start(&text, true);
    json_open_object(&json, NULL);
    describe_all(&network, &text, &json);
    json_close_object(&json);
    return cli_print_json(&json, error);
}
