/* `serve` and `mcp` are programs of their own. api/launch.h describes the arguments that they get. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/helper_programs.h"
#include "base/memory.h"
#include "runtime/cli/cli.h"

char **cli_flag_words;

int cli_server(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    char name[NAME_MAX], path[PATH_MAX], program[PATH_MAX], count_text[16];
    size_t count = (size_t)(argv - cli_flag_words);
    snprintf(name, sizeof(name), "csbx-%s", argv[0]);
    snprintf(count_text, sizeof(count_text), "%zu", count);
    if (helpers_find(name, path, error) || helpers_own_path(program, error))
        return error_prefix(error, "%s", argv[0]);

    const char *head[] = {path, program, options->state_root, count_text};
    AUTO_FREE char **arguments = memory_array(ARRAY_SIZE(head) + count + (size_t)argc, sizeof(*arguments));
    if (!arguments)
        return error_set(error, ENOMEM, "out of memory");
    char **next = mempcpy(arguments, head, sizeof(head));
    next = mempcpy(next, cli_flag_words, count * sizeof(*argv));
    memcpy(next, argv + 1, (size_t)(argc - 1) * sizeof(*argv));
    execv(path, arguments);
    return error_system(error, errno, "%s", path);
}
