/* config.json as a file and as JSON, whatever its fields mean. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "tests/unit/oci_fixture.h"

static void write_config(const void *text, size_t size)
{
    AUTO_CLOSE int fd = (int)CHECK_OK(creat("config.json", 0644));
    CHECK_EQ(fd_write_all(fd, text, size), 0);
}

static void check_load_fails(const char *bundle, const char *ending)
{
    struct oci_config *config;
    struct error error;
    CHECK(oci_config_load(bundle, &config, &error) < 0);
    CHECK(strlen(error.text) >= strlen(ending));
    CHECK_STR(error.text + strlen(error.text) - strlen(ending), ending);
}

TEST(loading_makes_the_bundle_and_its_root_absolute)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    CHECK_EQ(oci_config_template(&text, false), 0);
    write_config(text.data, text.size);

    struct oci_config *config;
    struct error error;
    char directory[PATH_MAX];
    CHECK_EQ(oci_config_load(".", &config, &error), 0);
    CHECK_STR(config->bundle, getcwd(directory, sizeof(directory)));
    CHECK_STR(config->root + strlen(directory), "/rootfs");
    oci_config_free(config);
}

TEST(a_missing_bundle_or_file_is_named)
{
    check_load_fails("nowhere", "bundle nowhere: no such file or directory");
    check_load_fails(".", "/config.json: no such file or directory");
    write_config("{}", 2);
    check_load_fails("config.json", "not a directory; name the one that holds config.json");
}

TEST(only_a_regular_file_is_read)
{
    CHECK_OK(mkfifo("config.json", 0644));
    check_load_fails(".", "/config.json: not a regular file");
    CHECK_OK(unlink("config.json"));
    CHECK_OK(symlink("/dev/zero", "config.json"));
    check_load_fails(".", "/config.json: not a regular file");
    CHECK_OK(unlink("config.json"));
    CHECK_OK(mkdir("config.json", 0755));
    check_load_fails(".", "/config.json: not a regular file");
}

TEST(the_limit_on_size_is_16_mib)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(32 * MIB);
    buffer_printf(&text, "%*s", (int)(16 * MIB), WITH("'y': 0"));
    CHECK_STR(fixture_accept(text.data)->root, "/bundle/rootfs");
    buffer_printf(&text, " ");
    CHECK_STR(fixture_refuse(text.data), "the file is larger than 16 MiB");
    write_config("", 0);
    CHECK_OK(truncate("config.json", 1024 * GIB));
    check_load_fails(".", "/config.json: the file is larger than 16 MiB");
}

TEST(the_limit_on_nesting_is_64)
{
    char opening[65] = {0}, closing[65] = {0}, text[400];
    memset(opening, '[', 64);
    memset(closing, ']', 64);
    snprintf(text, sizeof(text), WITH("\n'y': %.63s%.63s"), opening, closing);
    CHECK_STR(fixture_accept(text)->process.cwd, "/");
    snprintf(text, sizeof(text), WITH("\n'y': %s%s"), opening, closing);
    CHECK_STR(fixture_refuse(text), "line 2, column 69: nested deeper than 64 levels");
}

TEST(a_byte_order_mark_and_crlf_change_nothing)
{
    CHECK_STR(fixture_accept("\xef\xbb\xbf" WITH("\r\n'hostname':\r\n'box'\r\n") "\r\n")->hostname, "box");
}

TEST(utf16_is_named)
{
    const char *const starts[] = {"\xff\xfe{\0", "\xfe\xff\0{", "{\0}\0", "\0{\0}"};
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        write_config(starts[i], 4);
        check_load_fails(".", "config.json: the file is in UTF-16 or UTF-32; save it as UTF-8");
    }
}

TEST(a_syntax_error_gives_line_and_column)
{
    CHECK_STR(fixture_refuse(" \n"), "the file is empty");
    CHECK_STR(fixture_refuse("{\n  'a': [1,"),
              "line 2, column 10: the file ends before the JSON is complete");
    CHECK_STR(fixture_refuse("{\n\n'é': ?}"), "line 3, column 6: lexical error: invalid char in json text.");
    CHECK_STR(fixture_refuse("{}\n{}"), "line 2, column 1: parse error: trailing garbage");
    CHECK_STR(fixture_refuse("{}\n}"), "line 2, column 1: parse error: trailing garbage");
    CHECK_STR(fixture_refuse("{}1"), "line 1, column 3: parse error: trailing garbage");
}

TEST(every_truncation_is_refused_and_frees_its_memory)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    CHECK_EQ(oci_config_template(&text, false), 0);
    size_t in_use = memory_in_use();
    for (size_t size = text.size - 1; size--;) {
        buffer_truncate(&text, size);
        CHECK(strstr(fixture_refuse(text.data), size ? "ends before" : "empty"));
    }
    CHECK_EQ(memory_in_use(), in_use);
}

TEST(the_top_must_be_an_object)
{
    CHECK_STR(fixture_refuse("[]"), "expected an object, found an array");
    CHECK_STR(fixture_refuse("7"), "expected an object, found a number");
    CHECK_STR(fixture_refuse("null"), "a value is required");
}

TEST(a_repeated_key_is_refused_wherever_it_is)
{
    CHECK_STR(fixture_refuse(WITH_PROCESS("'c\\u0077d': '/'")), "process.cwd: the key is given twice");
    CHECK_STR(fixture_refuse(WITH("'y': [[], {}, {'a': null, 'b': 1, 'a': 2}]")),
              "y[2].a: the key is given twice");
}

TEST(a_nul_character_is_refused)
{
    CHECK_STR(fixture_refuse(WITH("'hostname': 'a\\u0000b'")),
              "hostname: the string contains a NUL character");
    CHECK_STR(fixture_refuse("{'root\\u0000x': 1}"), "line 1, column 14: a key contains a NUL character");
}

TEST(half_of_a_surrogate_pair_is_refused)
{
    const char *refusal = "line 1, column 8: a \\u escape is only the first half of a character";
    CHECK_STR(fixture_refuse("{'y': '\\ud800'}"), refusal);
    CHECK_STR(fixture_refuse("{'y': '\\uDBFF\\u0041'}"), refusal);
    CHECK_STR(fixture_refuse("{'y': '\\ud83d\\ude00\\udcff'}"),
              "line 1, column 20: a \\u escape is only the second half of a character");
    CHECK_STR(fixture_accept(WITH("'hostname': '\\ud83d\\uDE00\\\\ud800'"))->hostname,
              "\xf0\x9f\x98\x80\\ud800");
}

TEST(unknown_keys_are_ignored_and_null_is_absent)
{
    const struct oci_config *config = fixture_accept(WITH_PROCESS_AND(
        "'user': null, 'env': null, 'new': 1.5e400", "'mounts': null, 'linux': null, 'hostname': null"));
    CHECK(!config->hostname);
    CHECK_EQ(config->mount_count, 0);
    CHECK_STR(fixture_join(config->process.env), "");
    CHECK_STR(fixture_join(config->masked_paths), "");
    CHECK_STR(fixture_refuse("{'root': null}"), "root: a value is required");
}

TEST(long_lists_and_wide_objects_are_read_whole)
{
    AUTO_BUFFER struct buffer members = BUFFER_INIT(GIB), mounts = BUFFER_INIT(GIB), text = BUFFER_INIT(GIB);
    for (int i = 0; i < 100000; i++) {
        buffer_printf(&members, "'%d': 0, ", i);
        buffer_printf(&mounts, "%s{'destination': '/%d', 'type': 'tmpfs'}", i ? "," : "", i);
    }
    buffer_printf(&text, WITH("%s'mounts': [%s]"), members.data, mounts.data);
    const struct oci_config *config = fixture_accept(text.data);
    CHECK_EQ(config->mount_count, 100000);
    CHECK_STR(config->mounts[99999].destination, "/99999");
}
