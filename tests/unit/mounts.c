/* Mount options that the end-to-end tests do not reach, and the headers of a layer. */
#include <string.h>

#include "base/tar.h"
#include "tests/unit/oci_fixture.h"

#define BIND(options) WITH_MOUNT("'source': '/s', 'options': ['bind', " options "]")
#define MAPPING "[{'containerID': 0, 'hostID': 5, 'size': 1}]"

TEST(a_comma_between_quotes_does_not_end_a_mount_option)
{
    CHECK_EQ(fixture_accept(BIND("'context=\\\"a:c1,ro\\\",noexec'"))->mounts->flags, MS_NOEXEC);
    /* A quote that is never closed must not swallow what follows. */
    CHECK_EQ(fixture_accept(BIND("'context=\\\"a,ro'"))->mounts->flags, MS_RDONLY);
}

TEST(mappings_make_a_bind_idmapped_and_nothing_else)
{
    const struct oci_mount *mount =
        fixture_accept(
            WITH_MOUNT("'type': 'bind', 'source': '/s', 'uidMappings': " MAPPING ", 'gidMappings': " MAPPING))
            ->mounts;
    CHECK(mount->idmap == OCI_IDMAP_TOP && mount->gid_mappings.items->host_id == 5);
    CHECK_EQ(fixture_accept(BIND("'ridmap'"))->mounts->idmap, OCI_IDMAP_RECURSIVE);
    CHECK_STR(fixture_refuse(WITH_MOUNT("'type': 'bind', 'source': '/s', 'uidMappings': " MAPPING)),
              "mounts[0]: uidMappings and gidMappings have to be given together");
    CHECK_STR(fixture_refuse(WITH_MOUNT("'type': 'tmpfs', 'options': ['idmap']")),
              "mounts[0]: only a bind can have its ids mapped");
}

TEST(a_tar_number_too_large_for_octal_is_binary)
{
    AUTO_BUFFER struct buffer out = BUFFER_INIT(KIB);
    AUTO_BUFFER struct buffer pax = BUFFER_INIT(KIB);
    tar_append_header(&out, (struct tar_entry){REGTYPE, "file", .uid = 07777777, .gid = 010000000}, &pax);
    const struct tar_header *header = (const void *)out.data;
    CHECK_STR(header->uid, "7777777");
    CHECK(!memcmp(header->gid, "\x80\0\0\0\0\x20\0\0", sizeof(header->gid)));
}

TEST(a_tar_comment_of_any_length_is_found_again_unless_it_is_cut)
{
    char comment[1100] = "";
    for (size_t length = 0; length < sizeof(comment) - 1; comment[length++] = 'x') {
        AUTO_BUFFER struct buffer out = BUFFER_INIT(4 * KIB);
        tar_append_comment(&out, comment);
        struct reader found = tar_find_comment(READER_INIT(out.data, out.size));
        CHECK(found.size == length && !memcmp(found.data, comment, length));
        CHECK_EQ(tar_find_comment(READER_INIT(out.data, TAR_BLOCK_BYTES + length)).size, 0);
    }
}
