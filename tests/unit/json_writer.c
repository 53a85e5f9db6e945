#include "oci/json_writer.h"

#include "tests/check.h"

TEST(a_value_takes_one_line_and_keeps_all_64_bits)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_object(&writer, NULL);
    json_put_unsigned(&writer, "most", UINT64_MAX);
    json_put_signed(&writer, "least", INT64_MIN);
    json_put_boolean(&writer, "yes", true);
    json_put_strings(&writer, "list", (const char *[]){"a\n\"", NULL}, 2);
    json_close_object(&writer);
    CHECK_EQ(json_writer_finish(&writer), 0);
    CHECK_STR(text.data, "{\"most\":18446744073709551615,\"least\":-9223372036854775808,\"yes\":true,"
                         "\"list\":[\"a\\n\\\"\",null]}\n");
}

TEST(bytes_that_are_not_utf_8_are_replaced)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_put_string(&writer, NULL, "é \U0001d11e \xff \xc0\xaf \xed\xa0\x80 \xe2");
    CHECK_EQ(json_writer_finish(&writer), 0);
    CHECK_STR(text.data, "\"é \U0001d11e \ufffd \ufffd\ufffd \ufffd\ufffd\ufffd \ufffd\"\n");
}

TEST(a_text_that_does_not_fit_is_reported)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(8);
    struct json_writer writer = json_writer_start(&text, true);
    json_put_strings(&writer, NULL, (const char *[]){"one", "too long by itself", "three"}, 3);
    CHECK_EQ(json_writer_finish(&writer), -ENOMEM);
}
