#include "policy/env_file.h"

#include <stdlib.h>

#include "tests/check.h"

/* The variables with a "|" after each, or the error. */
static const char *parse_bytes(const char *text, size_t size)
{
    static struct error result;
    AUTO_BUFFER struct buffer variables = BUFFER_INIT(KIB);
    if (env_file_parse(text, size, &variables, &result))
        return result.text;
    for (size_t i = 0; i < variables.size; i++)
        if (!variables.data[i])
            variables.data[i] = '|';
    error_set(&result, 0, "%s", buffer_text(&variables));
    return result.text;
}

static const char *parse(const char *text)
{
    return parse_bytes(text, strlen(text));
}

TEST(values_are_bare_or_quoted_and_nothing_is_expanded)
{
    CHECK_STR(parse(""), "");
    CHECK_STR(parse("# note\n\n  A=1\nexport B = two words  # note\nC=\nD= # note\n"),
              "A=1|B=two words|C=|D=|");
    CHECK_STR(parse("A=x#y=z\nB=#f00\nC=$A it's\nexport=1\n"), "A=x#y=z|B=#f00|C=$A it's|export=1|");
    CHECK_STR(parse("A=\" a # b \" # note\nB='\\n\"'\nC=\"\\n\\\"\\\\\\d\"\n"),
              "A= a # b |B=\\n\"|C=\n\"\\\\d|");
    CHECK_STR(parse("KEY=\"one\ntwo\"\nB=1"), "KEY=one\ntwo|B=1|");
}

TEST(a_name_alone_is_the_hosts_variable)
{
    setenv("ENV_FILE_SET", "host", 1);
    CHECK_STR(parse("ENV_FILE_SET\nENV_FILE_UNSET\n"), "ENV_FILE_SET=host|");
}

TEST(a_file_from_windows_gives_the_same_variables)
{
    CHECK_STR(parse("\xef\xbb\xbf"
                    "A=1\r\n\r\nB=\"x\r\ny\"\r\nC=3"),
              "A=1|B=x\ny|C=3|");
    CHECK_STR(parse_bytes("A\0=\0", 4), "the file has NUL bytes; if it is in UTF-16, save it as UTF-8");
}

TEST(an_error_names_the_line_and_quotes_no_secret)
{
    CHECK_STR(parse("A=1\r\nTOKEN: secret\r\n"),
              "line 2: expected NAME=VALUE, with a NAME of letters, digits and _.-");
    CHECK_STR(parse("\n\nA='secret\nB=1\n"), "line 3: a quote is not closed");
    CHECK_STR(parse("A='x'secret"), "line 1: there is more after the closing quote");
}
