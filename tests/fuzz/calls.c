/*
 * System calls against the real handlers. An input is text: each line has a call's name and its arguments,
 * between spaces.
 *
 *   12  -1  0x10     a number
 *   _                the address of memory that starts as zeroes
 *   'text            the address of a string, in which %0a is a byte
 *   [ 1 4:2 "text ]  the address of a structure: a word, a number of 4 bytes, and bytes in place
 *
 * A few names are no calls. `task ID` chooses who makes the next, `interrupt SIGNAL` takes that task out of
 * its wait, `turn MILLISECONDS` lets time pass, and `budget BYTES` says how much more the sentry may
 * allocate. With FUZZ_TRACE in the environment, each line's result is printed.
 */
#include <string.h>

#include "base/memory.h"
#include "sentry/syscalls/dispatch.h"
#include "tests/fuzz/support/target.h"
#include "tests/fuzz/support/world.h"

/* Arguments are laid out below this, anew for each line. */
#define ZEROES (FAKE_MEMORY_START + 128 * KIB)
#define MAX_DEPTH 4
#define MAX_STRUCTURE_BYTES 512

static size_t laid_out;
static bool tracing;

static guest_address lay_out(const char *bytes, size_t size)
{
    size_t at = ROUND_UP(laid_out, 8);
    if (at + size > ZEROES - FAKE_MEMORY_START)
        return 0;
    memcpy(fake_memory + at, bytes, size);
    laid_out = at + size;
    return FAKE_MEMORY_START + at;
}

/* Returns the length. */
static size_t unescape(char *text)
{
    size_t length = 0;
    for (const char *from = text; *from; from++) {
        bool escaped = *from == '%' && from[1] && from[2];
        text[length++] = (char)(escaped ? strtol((char[]){from[1], from[2], '\0'}, NULL, 16) : *from);
        from += escaped ? 2 : 0;
    }
    text[length] = '\0';
    return length;
}

static uint64_t evaluate(char *word, char **rest, int depth);

static guest_address lay_out_structure(char **rest, int depth)
{
    char bytes[MAX_STRUCTURE_BYTES] = {0};
    size_t size = 0;
    for (char *word; (word = strsep(rest, " ")) && *word != ']';) {
        bool sized = *word >= '1' && *word <= '8' && word[1] == ':';
        uint64_t value = *word == '"' ? 0 : evaluate(sized ? word + 2 : word, rest, depth);
        size_t width = sized ? (size_t)(*word - '0') : sizeof(value);
        if (*word == '"')
            width = unescape(word + 1);
        width = MIN(width, sizeof(bytes) - size);
        memcpy(bytes + size, *word == '"' ? word + 1 : (char *)&value, width);
        size += width;
    }
    return lay_out(bytes, sizeof(bytes));
}

static uint64_t evaluate(char *word, char **rest, int depth)
{
    if (*word == '\'')
        return lay_out(word + 1, unescape(word + 1) + 1);
    if (*word == '[' && depth < MAX_DEPTH)
        return lay_out_structure(rest, depth + 1);
    return *word == '_' ? ZEROES : strtoull(word, NULL, 0);
}

/* syscall_number() compares with every name, which would take most of the time. */
static long find_call(const char *name)
{
    static long recent[1024];
    long *guess = &recent[hash_bytes(0, name, strlen(name)) % ARRAY_SIZE(recent)];
    if (*guess < 0 || strcmp(syscall_find(*guess)->name, name) != 0)
        *guess = syscall_number(name);
    return *guess;
}

static void run_line(char *line, pid_t *chosen)
{
    const char *name = strsep(&line, " ");
    struct call call = {0};
    laid_out = 0;
    for (size_t i = 0; line && i < ARRAY_SIZE(call.arg); i++)
        call.arg[i] = evaluate(strsep(&line, " "), &line, 0);

    struct task *task = task_find(*chosen) ?: task_find(2);
    if (!strcmp(name, "task"))
        *chosen = MAX((pid_t)call.arg[0], 2);
    else if (!strcmp(name, "turn"))
        world_turn((uint16_t)call.arg[0] * MILLISECOND);
    else if (!strcmp(name, "budget"))
        memory_set_budget(memory_in_use() + call.arg[0] % MIB);
    else if (task && !strcmp(name, "interrupt"))
        fake_interrupt(task, call.arg[0] % 2 ? SIGHUP : SIGINT);
    else if (task && (call.number = find_call(name)) >= 0)
        fake_call(task, &call);
    if (tracing)
        fprintf(stderr, "%s = %ld\n", name, fake_result());
}

static void run(struct reader input)
{
    char *text = strndup((const char *)input.data, input.size);
    pid_t chosen = world_enter()->tid;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            run_line(line, &chosen);
    world_leave();
    free(text);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    tracing = getenv("FUZZ_TRACE");
    world_create();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run_level(run, READER_INIT(data, size));
    return 0;
}
