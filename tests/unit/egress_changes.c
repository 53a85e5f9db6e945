/* Rules that change or are narrowed, and the values of --publish and --proxy. Nothing here touches the
 * network. */
#include <errno.h>

#include "policy/egress_change.h"
#include "policy/no_proxy.h"
#include "policy/proxy_url.h"
#include "tests/check.h"

static struct egress_rules rules = {.layer_count = 1, .has_owners_layer = true};

/* `text` has the entries, with a bar after each. */
static int change(const char *text)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(KIB);
    for (; *text; text++)
        buffer_append(&entries, *text == '|' ? "" : text, 1);
    struct egress_rules changed;
    int err = egress_rules_change(&rules, &entries, &changed, &(struct error){0});
    egress_rules_free(err ? &changed : &rules);
    if (!err)
        rules = changed;
    return err;
}

static bool allows(const char *address, const char *name)
{
    struct egress_destination destination = {.endpoint.port = 443, .name = name};
    CHECK(egress_address_parse(address, &destination.endpoint.address));
    destination.unresolved = egress_is_placeholder(&destination.endpoint.address);
    return !egress_refusal(&rules, &destination);
}

TEST(a_client_narrows_the_owners_rules_and_never_widens_them)
{
    CHECK_EQ(change("*|+0.0.0.0/0|+::/0|w|d192.0.2.0/24|x192.0.2.1|x10.0.0.1|"), 0);
    CHECK(allows("192.0.2.1", NULL) && allows("198.51.100.1", NULL) && egress_resolves(&rules, "a.test"));
    CHECK(!allows("192.0.2.2", "a.test") && !allows("10.0.0.1", NULL));

    CHECK_EQ(change("w|d0.0.0.0/0|x*.a.test|"), 0);
    CHECK(allows("192.0.2.2", "www.a.test") && egress_resolves(&rules, "www.a.test"));
    CHECK(!allows("192.0.2.2", NULL) && !allows("2001:db8::1", "b.test") &&
          !egress_resolves(&rules, "b.test"));

    CHECK_EQ(change("w|db.test|"), -EINVAL);
    CHECK(!allows("192.0.2.2", NULL));
    CHECK_EQ(change("w|"), 0);
    CHECK(allows("192.0.2.2", NULL));
    CHECK_EQ(change("*|xa.test|"), 0);
    CHECK(!allows("192.0.2.2", "a.test"));
}

TEST(a_name_that_the_proxy_resolves_is_judged_by_name_alone)
{
    CHECK_EQ(change("*|w|+a.test|+240.0.0.0/8|+localhost|"), 0);
    CHECK(allows("240.1.2.3", "a.test") && !allows("240.1.2.3", "b.test"));
    CHECK_EQ(change("+::/0|"), 0);
    CHECK(allows("240.1.2.3", "b.test"));
}

TEST(no_proxy_is_read_as_people_write_it)
{
    /* A list, a name or an address that it covers, and one that it does not. */
    static const char *const cases[][3] = {
        {"a.test", "www.a.test", "aa.test"},
        {"x, .A.test.", "a.test", "test"},
        {"\"*.a.test\"", "b.www.a.test", "a.test.b"},
        {"b.test:80;a.test:443", "a.test", "b.test"},
        {"http://a.test/ <local>", "host", "b.test"},
        {"*a.test|web*", "aa.test", "b.test"},
        {"localhost,127.0.0.1,::1", "::1", "::2"},
        {"[2001:db8::1]:443", "2001:db8::1", "2001:db8::2"},
        {"10.1.2.3/8", "10.9.9.9", "11.0.0.1"},
        {"2001:db8::/32,10.0.0.0/99", "2001:db8:1::1", "10.0.0.0"},
        {"192.168.*", "192.168.1.1", "192.16.8.1"},
        {",,?,\t0.0.0.0/0", "192.0.2.1", "a.test"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        for (size_t j = 1; j <= 2; j++) {
            struct ip_address address;
            bool is_address = egress_address_parse(cases[i][j], &address);
            if (no_proxy_matches(cases[i][0], is_address ? "" : cases[i][j], is_address ? &address : NULL,
                                 443) != (j == 1))
                check_fail(__FILE__, __LINE__, "no_proxy=%s is wrong about %s", cases[i][0], cases[i][j]);
        }
    }
    CHECK(no_proxy_matches("*", "a.test", NULL, 0) && !no_proxy_matches("", "a.test", NULL, 0));
}

TEST(a_proxys_url_gives_its_kind_login_and_place)
{
    static const char *const cases[][2] = {
        {"Proxy.test:3128", "0 : proxy.test:3128"},
        {"HTTP://proxy.test/", "0 : proxy.test:80"},
        {"http://DOMAIN%5Cme:a%40b@c/d:%zz@192.0.2.1:8080", "0 DOMAIN\\me:a@b@c/d:%zz 192.0.2.1:8080"},
        {"socks5h://token@[::1]", "1 token: [::1]:1080"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct proxy_url url;
        CHECK_EQ(proxy_url_parse(cases[i][0], &url, &(struct error){0}), 0);
        AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
        buffer_printf(&text, "%d %s:%s ", url.kind, url.user, url.password);
        egress_destination_print(&text, url.name, &url.endpoint);
        CHECK_STR(text.data, cases[i][1]);
    }
}
