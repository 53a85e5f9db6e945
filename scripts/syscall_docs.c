/* Prints docs/syscalls.md from the table of calls. */
#include <stdio.h>
#include <string.h>

#include "protocol/calls.h"

static const struct {
    const char *name, *meaning;
} classes[] = {
    [CALL_SENTRY] = {"sentry", "The sentry runs it. The host never sees it."},
    [CALL_CHECKED] = {"checked", "The host runs it, once the sentry has approved its register arguments."},
    [CALL_HOST] = {"host",
                   "The host runs it, if the filter accepts its arguments; other arguments give EINVAL. "
                   "With `--strict` it stops at the sentry first."},
    [CALL_HOST_OR_CHECKED] = {"host or checked", "One or the other, by its arguments."},
    [CALL_REFUSED] = {"refused", "The filter answers with the error shown."},
    [CALL_MISSING] = {"missing", "Not implemented. It gives ENOSYS, and `--debug` names it once."},
};

static int count_calls(enum call_class class)
{
    int count = 0;
    for (int number = 0; number < CALL_NUMBERS; number++)
        count += syscall_find(number) && syscall_policy(number)->class == class;
    return count;
}

int main(void)
{
    puts("# System calls\n\n"
         "`make syscall-docs` writes this page from `protocol/calls.def`, the table that the filter "
         "and the\n"
         "dispatcher are made from. A number that is not listed gives ENOSYS, and so does any 32-bit or x32 "
         "call.\n"
         "The arguments that the filter accepts are in `protocol/calls.c`.\n\n"
         "| class | calls | meaning |\n| --- | --- | --- |");
    for (enum call_class class = CALL_SENTRY; class < ARRAY_SIZE(classes); class ++)
        printf("| %s | %d | %s |\n", classes[class].name, count_calls(class), classes[class].meaning);

    puts("\n| number | call | class | note |\n| --- | --- | --- | --- |");
    for (int number = 0; number < CALL_NUMBERS; number++) {
        const struct syscall *call = syscall_find(number);
        if (!call)
            continue;
        const char *note = call->policy.error ? strerrorname_np(call->policy.error) : call->note;
        printf("| %d | `%s` | %s | %s |\n", number, call->name, classes[call->policy.class].name,
               note ? note : "");
    }
    return fflush(stdout) != 0;
}
