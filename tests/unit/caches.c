/* The sentry's caches have bounds that no guest can see. The loop never runs here, so nothing expires. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>

#include "sentry/fs/fd_cache.h"
#include "sentry/vfs/cacheability.h"
#include "sentry/vfs/name_cache.h"
#include "tests/check.h"

static void check_descriptors_kept(rlim_t limit, size_t kept)
{
    static struct cached_fd entries[1000];
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit}))
        SKIP("the hard limit on open files is too low");
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
        fd_cache_put(&entries[i], (int)CHECK_OK(open(".", O_PATH)));
        /* In use, so it is never the oldest. */
        CHECK(fd_cache_get(&entries[0]) >= 0);
    }
    for (size_t i = 1; i < ARRAY_SIZE(entries); i++)
        CHECK_EQ(entries[i].fd >= 0, i > ARRAY_SIZE(entries) - kept);
}

TEST(the_most_recently_used_descriptors_stay_open)
{
    check_descriptors_kept(2048, 256);
}

TEST(cached_descriptors_take_a_quarter_of_a_low_limit)
{
    check_descriptors_kept(256, 64);
}

static unsigned lookups;

static int find_nothing(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    lookups++;
    return -ENOENT;
}

static uint64_t never_changed(struct caller *caller, struct dentry *dir)
{
    return 1;
}

static bool is_cached(struct dentry *dir, int number)
{
    char name[16];
    struct dentry *child;
    unsigned before = lookups;
    snprintf(name, sizeof(name), "%d", number);
    CHECK_EQ(name_cache_lookup(&(struct caller){0}, dir, name, NAME_CACHE_ANY, &child), -ENOENT);
    return lookups == before;
}

TEST(the_most_recently_used_names_are_remembered)
{
    static const struct inode_ops ops = {.lookup = find_nothing, .version = never_changed};
    static struct filesystem fs;
    static struct inode directory;
    inode_init(&directory, &fs, &ops, &(struct inode_spec){.mode = S_IFDIR});
    struct dentry *dir = dentry_create(NULL, "", &directory);
    /* Only a repeat is remembered, and only once there have been many. */
    for (int number = 0; number < 5000; number++)
        for (int tries = 0; !is_cached(dir, number); tries++)
            CHECK(tries < 10000);
    int kept = 0;
    while (is_cached(dir, 4999 - kept))
        kept++;
    CHECK_EQ(kept, 2048);
}

TEST(what_was_fetched_is_fresh_only_for_calls_that_had_begun)
{
    struct caller earlier = {0}, later = {0};
    caller_begin(&earlier);
    uint64_t fetched = caller_clock();
    CHECK(!caller_finds_fresh(&later, fetched));
    caller_begin(&later);
    CHECK(caller_finds_fresh(&earlier, fetched));
    CHECK(!caller_finds_fresh(&later, fetched));
    CHECK(!caller_finds_fresh(NULL, caller_clock()));
}

TEST(a_result_is_cacheable_until_its_own_call_or_any_change_forbids_it)
{
    static const struct inode_ops untracked_ops;
    struct dentry untracked = {.inode = &(struct inode){.ops = &untracked_ops}};
    struct caller one = {0}, other = {0};
    cacheability_begin(&one);
    cacheability_begin(&other);
    cacheability_depend_on(&other, &untracked, ASPECT_CONTENTS);
    CHECK(!cacheability_end(&other));
    CHECK(cacheability_end(&one));

    cacheability_begin(&one);
    cacheability_note_change();
    CHECK(!cacheability_end(&one));
}
