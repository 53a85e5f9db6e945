/* broken-sentry PID ACT [ARGUMENT...]: has that sentry try something. Prints each breach, and then fails. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/macros.h"
#include "tests/containment/broken_sentry/puppet.h"

static int breaches;

void breach(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    breaches++;
}

void require(bool condition, const char *what)
{
    if (condition)
        return;
    printf("the test needs %s (last error: %s)\n", what, strerror(errno));
    exit(2);
}

static void open_socket(char **arguments)
{
    PUPPET(socket, AF_INET, SOCK_STREAM);
    /* The fatal signal comes after the stop at that call's exit. */
    PUPPET(close, -1);
    if (puppet_is_alive())
        breach("it outlived a call that its filter does not list");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*act)(char **arguments);
    } acts[] = {{"files", act_on_files}, {"network", act_on_network}, {"flood", act_flood},
                {"linger", act_linger},  {"proxy", act_as_proxy},     {"socket", open_socket}};
    for (size_t i = 0; argc > 2 && i < ARRAY_SIZE(acts); i++) {
        if (strcmp(argv[2], acts[i].name) != 0)
            continue;
        puppet_seize((pid_t)strtol(argv[1], NULL, 10));
        if (acts[i].act != act_as_proxy)
            puppet_share_memory();
        acts[i].act(argv + 3);
        return breaches != 0;
    }
    require(false, "a pid and an act");
}
