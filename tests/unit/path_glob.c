#include "policy/path_glob.h"

#include "tests/check.h"

static path_glob_progress follow(const char *pattern, const char *path)
{
    CLEANUP(path_glob_free) struct path_glob glob = {0};
    CHECK_EQ(path_glob_compile(&glob, pattern, &(struct error){0}), 0);
    return path_glob_follow(&glob, path);
}

TEST(patterns_match_as_documented)
{
    static const struct {
        const char *pattern, *denied, *allowed;
    } cases[] = {
        {"/a/b", "/a/b", "/a/bc"},
        {"//a/b/", "/a/b/c/d", "/x/a/b"},
        {"/a/*", "/a/.hidden", "/a"},
        {"/a/*/c", "/a/b/c", "/a/b/b/c"},
        {"/a/**/c", "/a/c", "/b/c"},
        {"/a/**/**/c", "/a/b/b/c/d", "/a/b/cc"},
        {"/a/**", "/a", "/"},
        {"*.pem", "/x/y/.pem", "/x/key.pem.txt"},
        {".env", "/.env/inside", "/x/a.env"},
        {".git/config", "/p/.git/.git/config", "/p/.git/x/config"},
        {"id_[dr]s?", "/id_rsa", "/id_esa"},
        {"\\*", "/*", "/a"},
        {"*.pem", "/\xff\n.pem", "/A.PEM"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (follow(cases[i].pattern, cases[i].denied) != PATH_GLOB_MATCHED ||
            follow(cases[i].pattern, cases[i].allowed) == PATH_GLOB_MATCHED)
            check_fail(__FILE__, __LINE__, "%s is to match %s and not %s", cases[i].pattern, cases[i].denied,
                       cases[i].allowed);
    CHECK_EQ(follow("/", "/"), PATH_GLOB_MATCHED);
}

TEST(progress_tells_which_directories_can_trade_places)
{
    CHECK_EQ(follow("*.pem", "/a"), follow("*.pem", "/b/c"));
    CHECK_EQ(follow("/w/**/key", "/w/a"), follow("/w/**/key", "/w/b/c"));
    CHECK_EQ(follow("/w/a/key", "/w/b"), follow("/w/a/key", "/tmp"));
    CHECK(follow("/w/**/key", "/w/a") != follow("/w/**/key", "/a"));
    CHECK(follow("/w/a/key", "/w/a") != follow("/w/a/key", "/w/b"));
    CHECK(follow(".git/config", "/.git") != follow(".git/config", "/git"));
}

TEST(patterns_that_could_never_match_are_refused)
{
    struct error error;
    char deep[256] = "";
    CHECK_EQ(path_glob_check("./secret", &error), -EINVAL);
    CHECK_EQ(path_glob_check("/a/../b", &error), -EINVAL);
    CHECK_EQ(path_glob_check("/a\\/b", &error), -EINVAL);
    CHECK_EQ(path_glob_check("/a\\\\", &error), 0);
    for (size_t i = 0; i < PATH_GLOB_MAX_PARTS; i++)
        deep[2 * i] = '/', deep[2 * i + 1] = 'a';
    CHECK_EQ(follow(deep, deep), PATH_GLOB_MATCHED);
    CHECK_EQ(path_glob_check(deep + 1, &error), -E2BIG);
}

TEST(the_syntax_of_other_tools_is_refused)
{
    const char *refused[] = {"~",
                             "~/.ssh",
                             "~me/.ssh",
                             "*.{a,b}",
                             "*.{a",
                             "a,b",
                             "a|b",
                             "$HOME/a",
                             "/home/${USER}",
                             "!a",
                             "^a",
                             ".*\\.pem$",
                             "'a'",
                             "/work/**.key",
                             "a\\b",
                             "a\nb",
                             "\xef\xbb\xbf.env"};
    const char *accepted[] = {"~$*.docx",  "*~",  "a\\,b", "\\{a\\}", "\\~/a",
                              "A$1.class", "a b", "a/**",  "[!a]/"};
    struct error error;
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        CHECK_STR(path_glob_check(refused[i], &error) ? refused[i] : "accepted", refused[i]);
    for (size_t i = 0; i < ARRAY_SIZE(accepted); i++)
        CHECK_STR(path_glob_check(accepted[i], &error) ? error.text : accepted[i], accepted[i]);
    CHECK_EQ(follow("[id].tsx", "/app/[id].tsx"), PATH_GLOB_MATCHED);
}

TEST(a_pattern_is_rebased_from_a_source_to_its_mount)
{
    const char *cases[][2] = {
        {"/home/me/p/.env", "/w\\*/.env"},
        {"/home/*/p", "/w\\*"},
        {"/home/**/key", "/w\\*/**/key"},
        {"p/.env", "/w\\*/.env"},
        {".env", ""},
        {"me", ""},
        {"/home", ""},
        {"/home/me/q/.env", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(path_glob_free) struct path_glob glob = {0};
        AUTO_BUFFER struct buffer out = BUFFER_INIT(KIB);
        CHECK_EQ(path_glob_compile(&glob, cases[i][0], &(struct error){0}), 0);
        path_glob_rebase(&glob, "/home/me/p", "/w*", &out);
        CHECK_STR(buffer_text(&out), cases[i][1]);
        CHECK_EQ(out.size, *cases[i][1] ? strlen(cases[i][1]) + 1 : 0);
    }
}

TEST(case_counts_unless_the_glob_ignores_it)
{
    CLEANUP(path_glob_free) struct path_glob glob = {0};
    CHECK_EQ(path_glob_compile(&glob, "/Work/*.key", &(struct error){0}), 0);
    CHECK(path_glob_follow(&glob, "/work/A.KEY") != PATH_GLOB_MATCHED);
    glob.ignores_case = true;
    CHECK_EQ(path_glob_follow(&glob, "/work/A.KEY"), PATH_GLOB_MATCHED);
}
