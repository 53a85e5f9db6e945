#include <stdlib.h>

#include "base/buffer.h"
#include "runtime/io/clipboard_filter.h"
#include "runtime/io/truncation.h"
#include "tests/check.h"

#define ST "\033\\"

static void filter_in_pieces(const char *in, size_t step, struct buffer *out)
{
    struct clipboard_filter filter = {0};
    for (size_t done = 0, size = strlen(in); done < size; done += step) {
        /* Of the exact size, for the sanitizer. */
        char *room = malloc(CLIPBOARD_FILTER_MAX_OUTPUT(step));
        buffer_append(out, room, clipboard_filter_run(&filter, in + done, MIN(step, size - done), room));
        free(room);
    }
    char rest[CLIPBOARD_FILTER_MAX_OUTPUT(0)];
    buffer_append(out, rest, clipboard_filter_finish(&filter, rest));
}

/* Also checks that the result does not depend on how the input is split. */
static const char *filter(const char *in)
{
    static struct buffer whole = {.limit = MIB};
    AUTO_BUFFER struct buffer bytewise = BUFFER_INIT(MIB);
    buffer_truncate(&whole, 0);
    filter_in_pieces(in, strlen(in), &whole);
    filter_in_pieces(in, 1, &bytewise);
    CHECK_STR(buffer_text(&bytewise), buffer_text(&whole));
    return buffer_text(&whole);
}

TEST(text_colours_titles_links_and_sixels_reach_a_terminal_unchanged)
{
    const char *const samples[] = {
        "plain\ttext\r\n",
        "é ” ❝ 😝 \xff\xe2\x80",
        "\033[1;31mred\033[0m\033[?1049h\033(B\0337",
        "\033]0;title\a",
        "\033]8;;https://example.test" ST "link\033]8;;" ST,
        "\033]11;?\a",
        "\033P0;1q#0~~" ST,
    };
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        CHECK_STR(filter(samples[i]), samples[i]);
}

TEST(no_spelling_of_a_clipboard_sequence_reaches_a_terminal)
{
    const char *const samples[] = {
        "a\033]52;c;eA==\ab",
        "a\033]52;c;?" ST "b",
        "a\033]052;c;eA==\ab",
        "a\033\177]52;c;eA==\ab",
        "a\033\033]52;c;eA==\ab",
        "a\23552;c;eA==\234b",
        "a\302\23552;c;eA==\ab",
        "a\033]5522;type=read" ST "b",
        "a\033]1337;Copy=:eA==\ab",
        "a\033P\033]52;c;eA==\ab",
        "a\033P@kitty-cmd{}" ST "b",
        "a\033_anything" ST "b",
        "ab\033]5",
        "ab\033",
    };
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        CHECK_STR(filter(samples[i]), "ab");
    CHECK_STR(filter("\033]0;title\033]52;c;eA==\a"), "\033]0;title");
    CHECK_STR(filter("Ý52;c;eA==\a"), "Ý52" ST ";c;eA==\a");
    CHECK_STR(filter("\033_binary\nnext line"), "\nnext line");
}

TEST(dropping_one_sequence_never_forms_another)
{
    static const char *const parts[] = {"\033", "]", "5", "2",    ";",    "\a",   "\\",
                                        "P",    "q", "0", "\030", "\235", "\302", "\n"};
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        AUTO_BUFFER struct buffer in = BUFFER_INIT(KIB);
        for (int i = 0; i < 12; i++)
            buffer_printf(&in, "%s",
                          i % 4 == 3 && rand_r(&seed) % 2 ? "52;" : parts[rand_r(&seed) % ARRAY_SIZE(parts)]);
        const char *out = filter(in.data);
        CHECK(!strstr(out, "\033]5") && !strstr(out, "\23552;"));
    }
}

/* Gives the head, a "|" if anything is left out, and the tail. */
static const char *truncate_text(const char *text, uint64_t limit, size_t step)
{
    static struct buffer out = {.limit = MIB};
    buffer_truncate(&out, 0);
    struct truncation truncation = {.limit = limit};
    size_t size = strlen(text);
    for (size_t done = 0; done < size; done += step)
        buffer_append(
            &out, text + done,
            (size_t)truncation_add(&truncation, (const uint8_t *)text + done, MIN(step, size - done)));
    struct iovec spans[2];
    uint64_t omitted = truncation_tail(&truncation, spans);
    CHECK_EQ(out.size + omitted + spans[0].iov_len + spans[1].iov_len, size);
    buffer_printf(&out, "%s", omitted ? "|" : "");
    for (size_t i = 0; i < ARRAY_SIZE(spans) && spans[i].iov_len; i++)
        buffer_append(&out, spans[i].iov_base, spans[i].iov_len);
    truncation_free(&truncation);
    return buffer_text(&out);
}

TEST(truncation_keeps_both_ends_and_splits_no_character)
{
    for (size_t step = 1; step < 12; step++) {
        CHECK_STR(truncate_text("0123456789", 10, step), "0123456789");
        CHECK_STR(truncate_text("0123456789", 9, step), "0123|56789");
        CHECK_STR(truncate_text("0123456789", 1, step), "|9");
        CHECK_STR(truncate_text("a€€€€z", 6, step), "a|€z");
        CHECK_STR(truncate_text("€€", 6, step), "€€");
    }
}
