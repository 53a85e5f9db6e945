#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cli/cli.h"

#define BLANKS " \t"

static const char help[] =
    "Usage: csbx [FLAG...] ps [--format FORMAT] ID [PS-OPTION...]\n"
    "\n"
    "Lists a container's processes as the host sees them, csbx's own included. The table is that of the\n"
    "host's ps, by default with -ef.\n"
    "\n"
    "  -f, --format FORMAT  table (default), or json for an array of pids\n";

static int list_pids(const struct container *container, struct buffer *pids, struct error *error)
{
    if (container_status(container) == CONTAINER_STOPPED)
        return 0;
    int err = cgroups_list_pids(&container->cgroups, pids, error);
    if (err != -EOPNOTSUPP)
        return err;
    err = host_process_list_family(container->record.broker, pids);
    return err ? error_system(error, -err, "cannot list the processes in /proc") : 0;
}

static int print_json(const pid_t *pids, size_t count, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_array(&writer, NULL);
    for (size_t i = 0; i < count; i++)
        json_put_signed(&writer, NULL, pids[i]);
    json_close_array(&writer);
    return cli_print_json(&writer, error);
}

/* Counts from 0. Past the last field it gives "". */
static const char *field_of(const char *line, int index)
{
    line += strspn(line, BLANKS);
    for (; index; index--) {
        line += strcspn(line, BLANKS);
        line += strspn(line, BLANKS);
    }
    return line;
}

static int find_pid_column(const char *heading)
{
    const char *field;
    for (int index = 0; *(field = field_of(heading, index)); index++)
        if (!strncmp(field, "PID", 3) && strcspn(field, BLANKS) == 3)
            return index;
    return -1;
}

/* `words[0]` is "ps". */
static int print_table(char **words, const pid_t *pids, size_t count, struct error *error)
{
    AUTO_BUFFER struct buffer all = BUFFER_INIT(GIB), table = BUFFER_INIT(GIB);
    int status = host_process_capture(words, STDOUT_FILENO, &all);
    if (status < 0)
        return error_system(error, -status, "cannot run the host's ps (--format json needs none)");
    if (status)
        return error_set(error, EINVAL, "the host's ps failed");
    char *rest = all.data, *line = strsep(&rest, "\n");
    int column = line ? find_pid_column(line) : -1;
    if (column < 0)
        return error_set(error, EINVAL, "couldn't find PID field in ps output");
    buffer_printf(&table, "%s\n", line);
    while ((line = strsep(&rest, "\n"))) {
        long pid = strtol(field_of(line, column), NULL, 10);
        size_t i = 0;
        while (i < count && pids[i] != pid)
            i++;
        if (i < count)
            buffer_printf(&table, "%s\n", line);
    }
    return cli_print_buffer(&table, error);
}

int cli_ps(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    const char *format = NULL;
    const struct cli_flag flags[] = {{"format", 'f', .value = &format}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, 1, INT_MAX, true}, error);
    if (err)
        return MIN(err, 0);
    int as_json = cli_choice("invalid format option", format, (const char *[]){"table", "json", NULL}, error);
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    AUTO_BUFFER struct buffer list = BUFFER_INIT(GIB);
    if (as_json < 0 ||
        container_load(&container, options->state_root, argv[optind], CONTAINER_UNLOCKED, error) ||
        list_pids(&container, &list, error))
        return -error->code;

    const pid_t *pids = (const pid_t *)(void *)list.data;
    size_t count = list.size / sizeof(*pids);
    if (as_json)
        return print_json(pids, count, error);
    argv[optind] = "ps";
    return print_table(argv[optind + 1] ? argv + optind : (char *[]){"ps", "-ef", NULL}, pids, count, error);
}
