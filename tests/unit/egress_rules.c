/* The rules of --allow-net and their decision. Nothing here touches the network. */
#include <stdio.h>

#include "policy/egress.h"
#include "tests/check.h"

#define ALLOWED "allowed"
#define NO_RULE "no rule allows it"
#define METADATA "a cloud metadata address"
#define LOOPBACK "a loopback address"
#define PRIVATE "a private address"
#define RESERVED "a reserved address"

/* Rules have spaces between them, and layers a bar. Good until the next call. */
static const struct egress_rules *rules_of(const char *text)
{
    static struct egress_rules rules;
    static char copy[256], *items[POLICY_LAYERS][8];
    struct policy_allowance network = {0};
    struct error error;
    snprintf(copy, sizeof(copy), "%s", text);
    for (char *rest = copy, *layer; (layer = strsep(&rest, "|")); network.layer_count++) {
        struct policy_list *list = &network.layers[network.layer_count];
        list->items = items[network.layer_count];
        while (layer && *layer)
            list->items[list->count++] = strsep(&layer, " ");
    }
    egress_rules_free(&rules);
    CHECK_EQ(egress_rules_parse(&network, &rules, &error), 0);
    return &rules;
}

static const char *judge(const char *rules, const char *address, uint16_t port, const char *name, bool own)
{
    struct egress_destination destination = {.endpoint.port = port, .name = name, .own = own};
    CHECK(egress_address_parse(address, &destination.endpoint.address));
    return egress_refusal(rules_of(rules), &destination) ?: ALLOWED;
}

static void expect(const char *rules, const char *address, uint16_t port, const char *name, const char *want)
{
    const char *got = judge(rules, address, port, name, false);
    if (strcmp(got, want) != 0)
        check_fail(__FILE__, __LINE__, "%s, for %s port %u: got \"%s\", expected \"%s\"", rules, address,
                   port, got, want);
}

TEST(a_malformed_rule_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"", "expected a host name"},
        {".", "expected a host name"},
        {"a..b", "expected a host name"},
        {"a b", "expected a host name"},
        {"b\xc3\xbc.de", "in ASCII"},
        {"1.2.3", "expected a host name"},
        {"010.0.0.1", "expected a host name"},
        {"2130706433", "expected a host name"},
        {"[a.b]", "expected a host name"},
        {"[1.2.3.4]", "expected a host name"},
        {"[::1", "expected a host name"},
        {"fe80::1%eth0", "expected a host name"},
        {"*", "wildcard"},
        {"a.*.b", "wildcard"},
        {"*a.b", "wildcard"},
        {"*.", "expected a host name"},
        {"a.b:", "port"},
        {"a.b:0", "port"},
        {"a.b:65536", "port"},
        {"a.b:http", "port"},
        {"a.b:99999999999", "port"},
        {"https://a.b", "URL"},
        {"a.b/path", "no path"},
        {"10.0.0.0/33", "prefix length"},
        {"::/129", "prefix length"},
        {"10.0.0.0/", "prefix length"},
        {"10.0.0.1/8", "bits set"},
    };
    struct error error;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (egress_rule_check(cases[i][0], &error) != -EINVAL || !strstr(error.text, cases[i][1]))
            check_fail(__FILE__, __LINE__, "\"%s\" was not refused for \"%s\"", cases[i][0], cases[i][1]);
    char long_name[400] = "";
    memset(long_name, 'a', 64);
    CHECK_EQ(egress_rule_check(long_name, &error), -EINVAL);
    memset(long_name, 'a', sizeof(long_name) - 1);
    CHECK_EQ(egress_rule_check(long_name, &error), -EINVAL);
}

TEST(names_match_in_either_case_and_wildcards_only_beneath_their_domain)
{
    const struct egress_rules *rules = rules_of("PyPI.org. *.Example.com:443 192.0.2.0/24");
    CHECK(egress_resolves(rules, "pypi.org") && egress_resolves(rules, "a.example.com"));
    CHECK(egress_resolves(rules, "a.b.example.com"));
    static const char *const others[] = {"example.com", "aexample.com", "a.pypi.org", "pypi.org.evil", "org"};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        CHECK(!egress_resolves(rules, others[i]));
    CHECK(egress_resolves(rules_of("0.0.0.0/0:443"), "anything.test"));
    CHECK(!egress_resolves(rules_of("0.0.0.0/1"), "anything.test"));
}

TEST(a_rule_holds_for_its_ports_and_its_version_of_ip)
{
    expect("a.test:443", "192.0.2.1", 443, "a.test", ALLOWED);
    expect("a.test:443", "192.0.2.1", 80, "a.test", NO_RULE);
    expect("a.test:443", "192.0.2.1", 0, "a.test", NO_RULE);
    expect("a.test", "192.0.2.1", 80, NULL, NO_RULE);
    expect("192.0.2.0/25:80", "::ffff:192.0.2.127", 80, NULL, ALLOWED);
    expect("192.0.2.0/25:80", "192.0.2.128", 80, NULL, NO_RULE);
    expect("::ffff:192.0.2.1", "192.0.2.1", 80, NULL, ALLOWED);
    expect("2001:db8::80", "2001:db8::80", 1, NULL, ALLOWED);
    static const char *const spellings[] = {"[2001:db8::1]:80", "2001:db8::/32:80", "[2001:db8::]/32:80",
                                            "[2001:db8::/32]:80"};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        expect(spellings[i], "2001:db8::1", 80, NULL, ALLOWED);
        expect(spellings[i], "2001:db8::1", 81, NULL, NO_RULE);
    }
    expect("::/0", "192.0.2.1", 80, NULL, NO_RULE);
    expect("0.0.0.0/0", "2001:db8::1", 80, NULL, NO_RULE);
}

TEST(closed_addresses_stay_closed_to_names_and_to_everywhere_and_open_to_themselves)
{
    static const char *const cases[][2] = {
        {"127.0.0.1", LOOPBACK},
        {"127.255.0.9", LOOPBACK},
        {"::1", LOOPBACK},
        {"::ffff:127.0.0.1", LOOPBACK},
        {"10.1.2.3", PRIVATE},
        {"172.16.0.1", PRIVATE},
        {"172.31.255.255", PRIVATE},
        {"192.168.0.1", PRIVATE},
        {"100.64.0.1", PRIVATE},
        {"100.127.255.255", PRIVATE},
        {"198.19.0.1", PRIVATE},
        {"fc00::1", PRIVATE},
        {"fdff::1", PRIVATE},
        {"fec0::1", PRIVATE},
        {"169.254.1.1", "a link-local address"},
        {"febf::1", "a link-local address"},
        {"224.0.0.251", "a multicast address"},
        {"ff02::1", "a multicast address"},
        {"0.0.0.0", RESERVED},
        {"0.1.2.3", RESERVED},
        {"::", RESERVED},
        {"255.255.255.255", RESERVED},
        {"169.254.169.254", METADATA},
        {"::ffff:169.254.169.254", METADATA},
        {"168.63.129.16", METADATA},
        {"100.100.100.200", METADATA},
        {"192.0.0.192", METADATA},
        {"fd00:ec2::254", METADATA},
        {"64:ff9b::169.254.169.254", METADATA},
        {"64:ff9b::10.0.0.1", PRIVATE},
        {"64:ff9b:1::1", RESERVED},
        {"2002:a9fe:a9fe::1", METADATA},
        {"2002:7f00:1::", LOOPBACK},
        {"::127.0.0.1", RESERVED},
        {"::ffff:0:10.0.0.1", RESERVED},
        {"2001:0:1:2::3", RESERVED},
        {"2001:db8::5efe:10.0.0.1", PRIVATE},
        {"2001:db8::200:5efe:127.0.0.1", LOOPBACK},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        expect("a.test *.test:80 0.0.0.0/0 ::/0", cases[i][0], 80, "a.test", cases[i][1]);
        expect(cases[i][0], cases[i][0], 80, NULL, ALLOWED);
    }
    static const char *const open[] = {
        "9.255.255.255", "11.0.0.0",        "172.15.255.255", "172.32.0.0",         "100.63.255.255",
        "100.128.0.0",   "223.255.255.255", "2001:db8::1",    "64:ff9b::192.0.2.1", "2002:c000:201::1"};
    for (size_t i = 0; i < ARRAY_SIZE(open); i++)
        expect("a.test", open[i], 80, "a.test", ALLOWED);
}

TEST(only_a_rule_inside_a_closed_range_opens_it)
{
    expect("10.0.0.0/8", "10.1.2.3", 80, NULL, ALLOWED);
    expect("10.0.0.0/7", "10.1.2.3", 80, NULL, PRIVATE);
    expect("169.254.0.0/16", "169.254.1.1", 80, NULL, ALLOWED);
    expect("169.254.0.0/16", "169.254.169.254", 80, NULL, METADATA);
    expect("fc00::/7", "fd00:ec2::254", 80, NULL, METADATA);
    expect("64:ff9b::/96", "64:ff9b::10.0.0.1", 80, NULL, PRIVATE);
    expect("127.0.0.1:8080", "127.0.0.1", 8080, NULL, ALLOWED);
    expect("127.0.0.1:8080", "127.0.0.1", 8081, NULL, NO_RULE);
    expect("LocalHost.:8080", "127.0.0.1", 8080, NULL, ALLOWED);
    expect("localhost:8080", "::1", 8080, NULL, ALLOWED);
    expect("localhost:8080", "127.0.0.2", 8080, "localhost", NO_RULE);
    expect("*.localhost", "127.0.0.1", 8080, "a.localhost", LOOPBACK);
}

TEST(the_hosts_own_address_opens_to_the_web_ports_and_to_what_a_rule_names)
{
    CHECK_STR(judge("a.test 0.0.0.0/0", "192.0.2.1", 6379, "a.test", true), "an address of this host");
    CHECK_STR(judge("a.test", "192.0.2.1", 443, "a.test", true), ALLOWED);
    CHECK_STR(judge("a.test:6379", "192.0.2.1", 6379, "a.test", true), ALLOWED);
    CHECK_STR(judge("192.0.2.0/24", "192.0.2.1", 6379, NULL, true), ALLOWED);
}

TEST(every_layer_has_to_allow_it)
{
    expect("*.test|a.test:443", "192.0.2.1", 443, "a.test", ALLOWED);
    expect("*.test|a.test:443", "192.0.2.1", 443, "b.test", NO_RULE);
    expect("0.0.0.0/0|a.test", "192.0.2.1", 443, "a.test", ALLOWED);
    expect("0.0.0.0/0|127.0.0.1", "127.0.0.1", 443, NULL, LOOPBACK);
    expect("a.test|", "192.0.2.1", 443, "a.test", NO_RULE);
    CHECK(egress_allows_nothing(rules_of("a.test|")) && !egress_allows_nothing(rules_of("a.test")));
    CHECK(!egress_resolves(rules_of("a.test|b.test"), "b.test"));
}
