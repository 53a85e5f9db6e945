#include "base/text.h"

#include "tests/check.h"

TEST(visible_text_stays_and_all_else_is_escaped)
{
    CHECK_STR(TEXT_SHOW("a b/\"é漢😀"), "a b/\"é漢😀");
    CHECK_STR(TEXT_SHOW("\t\n\r\033\177"), "\\t\\n\\x0d\\x1b\\x7f");
    CHECK_STR(TEXT_SHOW("\\x1b"), "\\\\x1b");
    /* A C1 control, a zero-width space and a tag. */
    CHECK_STR(TEXT_SHOW("\xc2\x9b\xe2\x80\x8b\xf3\xa0\x81\x81"),
              "\\xc2\\x9b\\xe2\\x80\\x8b\\xf3\\xa0\\x81\\x81");
    /* Overlong, a surrogate, beyond Unicode, and cut short. */
    CHECK_STR(TEXT_SHOW("\xc0\xaf\xed\xa0\x80"), "\\xc0\\xaf\\xed\\xa0\\x80");
    CHECK_STR(TEXT_SHOW("\xf4\x90\x80\x80\xe6\xbc"), "\\xf4\\x90\\x80\\x80\\xe6\\xbc");
}

TEST(json_holds_the_same_text)
{
    AUTO_BUFFER struct buffer out = BUFFER_INIT(KIB);
    text_append_json(&out, "\"\\\n\0\xff", 5);
    CHECK_STR(out.data, "\"\\\"\\\\\\\\\\\\n\\\\x00\\\\xff\"");
}

TEST(long_text_is_cut_between_characters)
{
    char out[8];
    CHECK_STR(text_show("1234567", out, sizeof(out)), "1234567");
    CHECK_STR(text_show("12345678", out, sizeof(out)), "1234...");
    CHECK_STR(text_show("123漢漢", out, sizeof(out)), "123...");
}
