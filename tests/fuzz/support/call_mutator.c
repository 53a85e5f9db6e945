/* Changes the inputs of calls.c by lines and words. Changing bytes would mostly misspell a call. */
#include <inttypes.h>
#include <string.h>

#include "sentry/syscalls/dispatch.h"
#include "tests/fuzz/support/platform.h"
#include "tests/fuzz/support/target.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maximum);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maximum, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t maximum, unsigned seed);

/* Time goes with the number of calls, and a fault takes few. */
#define LONGEST_INPUT 1280
#define PICK(array) (array)[below(ARRAY_SIZE(array))]

static unsigned state;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&state) % limit;
}

static void put_number(struct buffer *out)
{
    static const uint64_t edges[] = {
        0, PAGE_BYTES, 64 * KIB, INT32_MAX, UINT32_MAX, INT64_MAX, FAKE_MEMORY_START + FAKE_MEMORY_BYTES};
    uint64_t choices[] = {0, below(8), below(64), UINT64_C(1) << below(32), PICK(edges) + below(5) - 2};
    buffer_printf(out, "%" PRId64, (int64_t)PICK(choices));
}

static void put_path(struct buffer *out)
{
    /* clang-format off */
    static const char *const paths[] = {
        "", ".", "..", "a", "b", "d", "d/", "d/a", "d/d", "/tmp", "user.a", "/dev/null", "/dev/zero", "/dev/tty",
        "/dev/ptmx", "/dev/pts", "/dev/pts/0", "/proc", "/proc/3", "/proc/self/cwd", "/proc/self/fd",
        "/proc/self/fd/0", "/proc/self/fd/1", "/proc/3/fd/0", "/proc/self/fdinfo/0", "/proc/self/fdinfo/1",
        "/proc/self/task/3/status", "/proc/3/stat", "/proc/net/unix", "/proc/net/tcp", "/proc/locks",
    };
    /* clang-format on */
    buffer_printf(out, "'%s", PICK(paths));
}

/* `kind` is a letter of table.def's. */
static void put_argument(struct buffer *out, char kind)
{
    if (kind == 'd') {
        buffer_printf(out, "%d", below(8) ? (int)below(6) : AT_FDCWD);
    } else if (kind == 's') {
        put_path(out);
    } else if (!strchr("pvbBa", kind)) {
        put_number(out);
    } else if (below(2)) {
        buffer_printf(out, below(4) ? "_" : "0");
    } else {
        buffer_printf(out, "[");
        for (size_t left = 1 + below(6); left--;) {
            buffer_printf(out, below(3) ? " " : " 4:");
            put_argument(out, below(6) ? 'n' : 'p');
        }
        buffer_printf(out, " ]");
    }
}

static void put_line(struct buffer *out)
{
    static const char *const steps[] = {"task 2",      "task 3",        "task 4",      "interrupt 1",
                                        "interrupt 2", "turn 1000",     "fork",        "budget 0",
                                        "budget 300",  "budget 999999", "exit_group 0"};
    if (!below(6))
        return buffer_printf(out, "%s\n", PICK(steps));
    const struct syscall *syscall;
    do
        syscall = syscall_find((long)below(CALL_NUMBERS));
    while (!syscall || !syscall_handler_of(syscall_number(syscall->name)));
    buffer_printf(out, "%s", syscall->name);
    for (const char *kind = syscall->arguments; *kind; kind++) {
        buffer_printf(out, " ");
        put_argument(out, *kind);
    }
    buffer_printf(out, "\n");
}

/* libFuzzer changes the number's bytes, since it knows what they have been compared with. */
static void put_changed_word(struct buffer *out, struct reader old)
{
    char word[256] = "";
    reader_copy(&old, word, MIN(old.size, sizeof(word) - 1));
    if (*word == '\'' && below(2))
        return put_path(out);
    if (*word == '\'' || *word == '"') {
        size_t size = LLVMFuzzerMutate((uint8_t *)word + 1, strlen(word) - 1, sizeof(word) - 2);
        return buffer_printf(out, "%.*s", (int)size + 1, word);
    }
    if (below(2))
        return put_argument(out, below(3) ? 'n' : 'd');
    uint64_t value = strtoull(word, NULL, 0);
    size_t width = below(4) ? sizeof(uint32_t) : sizeof(value);
    LLVMFuzzerMutate((uint8_t *)&value, width, width);
    buffer_printf(out, "%" PRId64, (int64_t)value);
}

/* The stretch around some byte, between any of `ends`. */
static struct reader pick_span(const uint8_t *data, size_t size, const char *ends)
{
    size_t start = below(size + 1), end = start;
    while (start && !strchr(ends, data[start - 1]))
        start--;
    while (end < size && !strchr(ends, data[end]))
        end++;
    return READER_INIT(data + start, end - start);
}

/* Writes `data` to `out`, with `text` in place of `span`. */
static size_t replace(struct reader data, struct reader span, const struct buffer *text, uint8_t *out,
                      size_t maximum)
{
    size_t before = (size_t)(span.data - data.data), after = data.size - before - span.size;
    if (before + text->size + after > MIN(maximum, LONGEST_INPUT))
        return 0;
    memmove(out, data.data, before);
    memmove(out + before + text->size, span.data + span.size, after);
    memcpy(out + before, buffer_text(text), text->size);
    return before + text->size + after;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maximum, unsigned seed)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PAGE_BYTES);
    state = seed;
    size_t how = below(8);
    struct reader span = pick_span(data, size, how < 4 ? " :\n" : "\n");
    bool is_name = span.data == data || span.data[-1] == '\n';
    if (how < 4 && !is_name) {
        put_changed_word(&text, span);
    } else if (how == 4) {
        span.size += span.data + span.size < data + size;
    } else {
        span = READER_INIT(pick_span(data, size, "\n").data, 0);
        put_line(&text);
    }
    return replace(READER_INIT(data, size), span, &text, data, maximum);
}

/* Some lines of the second go into the first. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t maximum, unsigned seed)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(2 * maximum + 2);
    state = seed;
    struct reader one = pick_span(second, second_size, "\n");
    struct reader other = below(2) ? one : pick_span(second, second_size, "\n");
    const uint8_t *start = MIN(one.data, other.data),
                  *end = MAX(one.data + one.size, other.data + other.size);
    buffer_printf(&text, "%.*s\n", (int)(end - start), start);
    struct reader place = READER_INIT(pick_span(first, first_size, "\n").data, 0);
    return replace(READER_INIT(first, first_size), place, &text, out, maximum);
}
