#include "tests/unit/oci_fixture.h"

#include "base/memory.h"

static struct error error;

static int parse(const char *text, struct oci_config **config)
{
    AUTO_FREE char *json = memory_string(text);
    CHECK(json);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    error.text[0] = '\0';
    return oci_config_parse(json, strlen(json), "/bundle", config, &error);
}

const struct oci_config *fixture_accept(const char *text)
{
    static struct oci_config *config;
    oci_config_free(config);
    int err = parse(text, &config);
    CHECK_STR(error.text, "");
    CHECK_EQ(err, 0);
    return config;
}

const char *fixture_refuse(const char *text)
{
    static const char prefix[] = "config.json: ";
    struct oci_config *config = NULL;
    if (parse(text, &config) != -EINVAL || config)
        check_fail(__FILE__, __LINE__, "not refused: %.500s", text);
    CHECK(!strncmp(error.text, prefix, strlen(prefix)));
    return error.text + strlen(prefix);
}

const char *fixture_join(struct oci_strings strings)
{
    static struct buffer joined = {.limit = MIB};
    buffer_truncate(&joined, 0);
    for (size_t i = 0; i < strings.count; i++)
        buffer_printf(&joined, "%s%s", i ? "|" : "", strings.items[i]);
    CHECK(!strings.items[strings.count]);
    return buffer_text(&joined);
}
