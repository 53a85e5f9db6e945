/* POSIX ACLs. */
#include "tests/abi/support.h"

#include <sys/xattr.h>

#define ACCESS "system.posix_acl_access"
#define DEFAULT "system.posix_acl_default"
#define NO_ID UINT32_MAX

enum {
    OWNER = 1,
    NAMED_USER = 2,
    GROUP = 4,
    NAMED_GROUP = 8,
    MASK = 16,
    OTHERS = 32
};

struct list {
    uint32_t version;
    struct {
        uint16_t tag, permissions;
        uint32_t id;
    } entries[5];
};

/* The owner may do all, and the file's group nothing. */
static struct list list_for(uint16_t tag, uint16_t permissions, uint16_t mask, uint16_t others)
{
    struct list list = {2,
                        {{OWNER, 7, NO_ID},
                         {GROUP, 0, NO_ID},
                         {GROUP, 0, NO_ID},
                         {MASK, mask, NO_ID},
                         {OTHERS, others, NO_ID}}};
    list.entries[tag == NAMED_USER ? 1 : 2] = (typeof(list.entries[0])){tag, permissions, USER};
    return list;
}

static int set_list(const char *path, const char *name, struct list list)
{
    return setxattr(path, name, &list, sizeof(list), 0);
}

static void check_list(const char *path, const char *name, struct list expected)
{
    struct list list;
    CHECK_EQ(getxattr(path, name, &list, sizeof(list)), sizeof(list));
    CHECK(!memcmp(&list, &expected, sizeof(list)));
}

/* What that user may do, as R_OK, W_OK and X_OK. */
static int rights_of(uid_t user, const char *path)
{
    return outcome(
        SPAWN(become(user); _exit((access(path, R_OK) ? 0 : R_OK) | (access(path, W_OK) ? 0 : W_OK) |
                                  (access(path, X_OK) ? 0 : X_OK))));
}

static void prepare(void)
{
    need_root();
    CHECK_OK(chmod(".", 0755));
    put_file("file", "text", 0600);
}

TEST(a_list_grants_and_denies_within_its_mask)
{
    prepare();
    for (int tag = NAMED_USER; tag <= NAMED_GROUP; tag *= 4) {
        CHECK_OK(set_list("file", ACCESS, list_for(tag, 6, 6, 0)));
        CHECK_EQ(permissions("file"), 0760);
        CHECK_EQ(rights_of(USER, "file"), R_OK | W_OK);
        CHECK_EQ(rights_of(OTHER_USER, "file"), 0);
        CHECK_OK(chmod("file", 0740));
        check_list("file", ACCESS, list_for(tag, 6, 4, 0));
        CHECK_EQ(rights_of(USER, "file"), R_OK);
        CHECK_OK(set_list("file", ACCESS, list_for(tag, 0, 4, 4)));
        IN_CHILD(become(USER); CHECK_ERRNO(open("file", O_RDONLY), EACCES));
        CHECK_EQ(rights_of(OTHER_USER, "file"), R_OK);
    }
    CHECK_EQ(listxattr("file", scratch, 100), sizeof(ACCESS));
    CHECK_OK(removexattr("file", ACCESS));
    CHECK_OK(removexattr("file", ACCESS));
    CHECK_EQ(permissions("file"), 0744);
    CHECK_EQ(rights_of(USER, "file"), R_OK);
}

TEST(a_list_on_a_directory_decides_who_passes)
{
    prepare();
    make_directory("directory", 0755);
    put_file("directory/file", "", 0644);
    CHECK_EQ(rights_of(USER, "directory/file"), R_OK);
    CHECK_OK(set_list("directory", ACCESS, list_for(NAMED_USER, 0, 5, 5)));
    CHECK_EQ(rights_of(USER, "directory/file"), 0);
}

TEST(a_list_that_a_mode_can_stand_for_becomes_that_mode)
{
    prepare();
    const struct list plain = {2, {{OWNER, 6, NO_ID}, {GROUP, 4, NO_ID}, {OTHERS, 1, NO_ID}}};
    CHECK_OK(set_list("file", ACCESS, list_for(NAMED_USER, 6, 6, 0)));
    CHECK_OK(setxattr("file", ACCESS, &plain, 4 + 3 * 8, 0));
    CHECK_EQ(permissions("file"), 0641);
    CHECK_ERRNO(getxattr("file", ACCESS, NULL, 0), ENODATA);
}

TEST(a_default_list_is_inherited_in_place_of_the_umask)
{
    prepare();
    umask(077);
    make_directory("top", 0755);
    CHECK_OK(set_list("top", DEFAULT, list_for(NAMED_USER, 7, 7, 5)));
    CHECK_OK(open("top/file", O_CREAT | O_WRONLY, 0766));
    check_list("top/file", ACCESS, list_for(NAMED_USER, 7, 6, 4));
    CHECK_EQ(permissions("top/file"), 0764);
    CHECK_EQ(rights_of(USER, "top/file"), R_OK | W_OK);
    CHECK_ERRNO(getxattr("top/file", DEFAULT, NULL, 0), ENODATA);
    CHECK_OK(mkdir("top/below", 0750));
    check_list("top/below", ACCESS, list_for(NAMED_USER, 7, 5, 0));
    check_list("top/below", DEFAULT, list_for(NAMED_USER, 7, 7, 5));
    CHECK_OK(removexattr("top", DEFAULT));
    CHECK_OK(mkfifo("top/later", 0666));
    CHECK_EQ(permissions("top/later"), 0600);
}

TEST(bad_lists_and_strangers_are_refused)
{
    prepare();
    const struct list good = list_for(NAMED_USER, 6, 6, 0);
    struct list bad[] = {good, good, good, good, good};
    bad[0].entries[1].permissions = 8;
    bad[1].entries[1].id = NO_ID;
    bad[2].entries[3].tag = NAMED_GROUP;
    bad[2].entries[3].id = USER;
    bad[3].entries[1].tag = OWNER;
    bad[4].entries[4].tag = 64;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        CHECK_ERRNO(set_list("file", ACCESS, bad[i]), EINVAL);
    CHECK_ERRNO(setxattr("file", ACCESS, &good, sizeof(good) - 1, 0), EINVAL);
    CHECK_ERRNO(set_list("file", ACCESS, (struct list){.version = 1}), EOPNOTSUPP);
    CHECK_ERRNO(set_list("file", DEFAULT, good), EACCES);
    CHECK_OK(symlink("file", "link"));
    CHECK_ERRNO(lsetxattr("link", ACCESS, &good, sizeof(good), 0), EOPNOTSUPP);
    CHECK_OK(chmod("file", 0666));
    IN_CHILD(become(USER); CHECK_ERRNO(set_list("file", ACCESS, good), EPERM));
}

TEST(an_owner_outside_the_group_loses_set_gid_by_setting_a_list)
{
    prepare();
    CHECK_OK(chown("file", USER, OTHER_USER));
    CHECK_OK(chmod("file", 02750));
    IN_CHILD(become(USER); CHECK_OK(set_list("file", ACCESS, list_for(NAMED_GROUP, 5, 5, 0))));
    CHECK_EQ(permissions("file"), 0750);
}
