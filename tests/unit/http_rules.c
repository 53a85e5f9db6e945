/* What the rules of --allow-http match, and how those of --secret are read. */
#include "policy/http_rule.h"
#include "policy/secret_rule.h"
#include "tests/check.h"

static struct error error;

static bool allows(const char *text, const char *method, const char *path)
{
    struct egress_rule rule;
    CHECK_EQ(egress_rule_parse(text, &rule, &error), 0);
    struct egress_rules rules = {.layers = {{&rule, 1}}, .layer_count = 1};
    return http_rules_allow(&rules, &(struct egress_destination){.endpoint.port = 443, .name = "a.test"},
                            method, path);
}

TEST(a_star_stays_in_its_segment_and_two_match_any_segments)
{
    static const struct {
        const char *rule, *matched, *unmatched;
    } cases[] = {
        {"GET a.test/", "/", "/a"},
        {"GET a.test/a", "/a", "/a/"},
        {"GET a.test/*", "/a.b", "/a/b"},
        {"GET a.test/*.whl", "/a.whl.whl", "/a.whl.x"},
        {"GET a.test/a/**", "/a", "/ab"},
        {"GET a.test/a/**", "/a/b/c/", "/b/a/c"},
        {"GET a.test/**/c/*", "/c/c/d", "/c/d/e"},
        {"GET a.test/a/**/b/**/c", "/a/b/c", "/a/c/b"},
        {"GET a.test/%41%20b", "/A b", "/a b"},
        {"GET a.test/%2a", "/%2A", "/b"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (!allows(cases[i].rule, "GET", cases[i].matched) ||
            allows(cases[i].rule, "GET", cases[i].unmatched))
            check_fail(__FILE__, __LINE__, "%s is wrong about %s or %s", cases[i].rule, cases[i].matched,
                       cases[i].unmatched);
}

TEST(only_a_rule_that_spells_a_delimiter_matches_it)
{
    CHECK(!allows("GET a.test/**", "GET", "/a%2Fb") && !allows("GET a.test/*.txt", "GET", "/secret;.txt"));
    CHECK(allows("GET a.test/**", "GET", "/100%25") && allows("GET a.test/@*%2f*/**", "GET", "/@a%2Fb/c"));
    CHECK(!allows("GET a.test/@*%2f*", "GET", "/@a%2Fb%2Fc") &&
          !allows("GET a.test/@*%2f*", "GET", "/@a%3Fb"));
}

TEST(methods_match_whole_and_a_rule_binds_only_its_host_and_port)
{
    CHECK(allows("GET,HEAD a.test/", "HEAD", "/") && allows("* *.test/", "PUT", "/"));
    CHECK(!allows("GET,HEAD a.test/", "GE", "/") && !allows("GET,HEAD a.test:443/", "HEADS", "/"));
    CHECK(allows("GET b.test/", "PUT", "/") && allows("GET a.test:80/", "PUT", "/"));
}

TEST(a_secrets_rule_has_a_name_one_host_and_perhaps_a_file)
{
    struct secret_rule rule;
    CHECK_EQ(secret_rule_parse("KEY@[2001:db8::1]:8443,file=/a@b,c=d", &rule, &error), 0);
    CHECK_STR(rule.name, "KEY");
    CHECK_STR(rule.file, "/a@b,c=d");
    CHECK(rule.host.kind == EGRESS_ADDRESSES && rule.host.port == 8443);
    const char *bad[] = {
        "", "@a.test", "KEY@", "KEY@10.0.0.0/8", "KEY@a.test,file=", "KEY@GET a.test", "K Y@a.test"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        CHECK_EQ(secret_rule_check(bad[i], &error), -EINVAL);
}
