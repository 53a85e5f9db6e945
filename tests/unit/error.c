#include "base/error.h"

#include <errno.h>
#include <string.h>

#include "tests/check.h"

TEST(the_field_of_an_error_can_be_dropped)
{
    struct error error;
    CHECK_EQ(error_field_system(&error, ENOTDIR, ERROR_FIELD("mounts[%d].source", 3), "%s", "/a: b"),
             -ENOTDIR);
    CHECK_STR(error.text, "config.json: mounts[3].source: /a: b: not a directory");
    CHECK(error_drop_field(&error));
    CHECK_STR(error.text, "/a: b: not a directory");
    CHECK(!error_drop_field(&error));

    error_field_system(&error, EPERM, "hostname", NULL);
    CHECK_STR(error.text, "config.json: hostname: operation not permitted");
}

TEST(a_message_that_only_looks_like_a_field_is_kept)
{
    struct error error;
    error_field_set(&error, EINVAL, "hostname", "too long");
    error_set(&error, EINVAL, "config.json: timeout: not a time");
    CHECK(!error_drop_field(&error));
}

TEST(spans_from_another_process_cannot_leave_the_text)
{
    struct error error;
    memset(&error, 0xff, sizeof(error));
    error_validate(&error);
    CHECK_EQ(strlen(error.text), sizeof(error.text) - 1);
    CHECK_EQ(error.field.size, 0);
    CHECK_EQ(error.interpreter.size, 0);
}
