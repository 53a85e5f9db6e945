/* `serve` and `mcp` are programs of their own. api/launch.h describes the arguments that they get. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/helper_programs.h"
#include "base/memory.h"
#include "policy/proxy_url.h"
#include "runtime/cli/cli.h"

#define PROXY_VARIABLE "CSBX_PROXY"

char **cli_flag_words;

/* The process list would show a login in the arguments of the server, and of each `csbx up` that it runs. */
static int move_proxy_to_environment(char **words, struct error *error)
{
    static char joined[] = "--proxy=" PROXY_FROM_VARIABLE PROXY_VARIABLE;
    const size_t length = strlen("--proxy=");
    for (; words[0] && words[1]; words++) {
        bool is_apart = !strcmp(words[0], "--proxy");
        if ((!is_apart && strncmp(words[1], joined, length) != 0) || !strchr(words[1], '@'))
            continue;
        if (setenv(PROXY_VARIABLE, is_apart ? words[1] : words[1] + length, true))
            return error_system(error, errno, "--proxy");
        words[1] = is_apart ? joined + length : joined;
    }
    return 0;
}

int cli_server(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    char name[NAME_MAX], path[PATH_MAX], program[PATH_MAX], count_text[16];
    size_t count = (size_t)(argv - cli_flag_words);
    snprintf(name, sizeof(name), "csbx-%s", argv[0]);
    snprintf(count_text, sizeof(count_text), "%zu", count);
    if (move_proxy_to_environment(argv, error) || helpers_find(name, path, error) ||
        helpers_own_path(program, error))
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
