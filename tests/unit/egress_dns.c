/* DNS messages, the files about names, and the table of the addresses that names led to. */
#include <stdio.h>

#include "broker/egress/dns_allowlist.h"
#include "broker/egress/name_files.h"
#include "tests/check.h"

#define BYTES(text) READER_INIT(text, sizeof(text) - 1)
#define QUERY "\0\7\1\0\0\1\0\0\0\0\0\0"
#define REPLY(answers) "\0\7\x81\x80\0\1\0" answers "\0\0\0\0\1x\1y\0\0\1\0\1"
#define ADDRESS(last) "\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2" last
#define ALIAS(letter) "\0\5\0\1\0\0\0\5\0\4\1" letter "\xc0\x0e"
#define AT_QUESTION "\xc0\x0c"

TEST(a_query_gives_a_name_that_no_label_can_forge)
{
    struct dns_question question;
    CHECK(dns_read_query(BYTES(QUERY "\1X\1y\0\0\x1c\0\1"), &question));
    CHECK_STR(question.name, "x.y");
    CHECK_EQ(question.type, DNS_AAAA);
    CHECK(dns_read_query(BYTES(QUERY "\4x.y\0\0\0\1\0\1"), &question));
    CHECK_STR(question.name, "x?y?");
    CHECK(!dns_read_query(BYTES(QUERY "\1x\xc0\0\0\1\0\1"), &question));
    CHECK(!dns_read_query(BYTES(QUERY "\1x\0\0\1\0"), &question));
    CHECK(!dns_read_query(BYTES(REPLY("\0")), &question));
}

TEST(an_answer_gives_only_the_addresses_at_the_end_of_its_chain)
{
    struct dns_answer answer;
    struct reader reply =
        BYTES(REPLY("\3") "\1z\1y\0" ADDRESS("\1") AT_QUESTION ALIAS("z") "\1w\0" ADDRESS("\2"));
    CHECK(dns_read_answer(reply, 7, "x.y", DNS_A, &answer));
    CHECK_EQ(answer.address_count, 1);
    CHECK(ip_address_equal(answer.addresses, &IP_ADDRESS_V4(192, 0, 2, 1)));
    CHECK_EQ(answer.lifetime, 5);
    CHECK(!dns_read_answer(reply, 8, "x.y", DNS_A, &answer));
    CHECK(!dns_read_answer(reply, 7, "z.y", DNS_A, &answer));
    CHECK(!dns_read_answer(reply, 7, "x.y", DNS_AAAA, &answer));

    CHECK(dns_read_answer(BYTES(REPLY("\1") AT_QUESTION ALIAS("z")), 7, "x.y", DNS_A, &answer));
    CHECK_STR(answer.alias, "z.y");
    CHECK(dns_read_answer(BYTES(REPLY("\1") AT_QUESTION ALIAS("x")), 7, "x.y", DNS_A, &answer));
    CHECK_EQ(answer.address_count, 0);
    CHECK(dns_read_answer(BYTES(REPLY("\1") "\xc0\x15" ADDRESS("\1")), 7, "x.y", DNS_A, &answer));
    CHECK_EQ(answer.address_count, 0);
}

TEST(a_reply_has_as_many_addresses_as_fit)
{
    struct dns_question question;
    struct dns_answer answer = {.address_count = DNS_MAX_ADDRESSES};
    AUTO_BUFFER struct buffer reply = BUFFER_INIT(DNS_DATAGRAM_BYTES);
    CHECK(dns_read_query(BYTES(QUERY "\1X\1y\0\0\x1c\0\1"), &question));
    dns_write_answer(&reply, &question, &answer);
    CHECK(!reply.failed && dns_read_answer(READER_INIT(reply.data, reply.size), 7, "x.y", DNS_AAAA, &answer));
    CHECK_EQ(answer.address_count, 17);
}

TEST(resolv_conf_gives_its_first_servers_and_its_last_search_list)
{
    char text[] =
        "# nameserver 192.0.2.9\nnameserver\nnameserver x\nnameserver\t192.0.2.1 ; why\r\ndomain old\n"
        "search A.test. . b.test\nnameserver fe80::1%lo\nnameserver ::1\nnameserver 192.0.2.4";
    struct name_settings settings;
    name_files_parse_settings(text, &settings);
    CHECK_EQ(settings.server_count, 3);
    CHECK(ip_address_equal(&settings.servers[0].address, &IP_ADDRESS_V4(192, 0, 2, 1)));
    CHECK_EQ(settings.servers[1].scope, 1);
    CHECK_EQ(settings.domain_count, 2);
    CHECK_STR(settings.domains[0], "a.test");
    CHECK_STR(settings.domains[1], "b.test");
}

TEST(a_full_table_of_grants_forgets_the_least_recently_used)
{
    const struct ip_address used = IP_ADDRESS_V4(192, 0, 2, 1), idle = IP_ADDRESS_V4(192, 0, 2, 2);
    dns_allowlist_add("used", &used);
    dns_allowlist_add("idle", &idle);
    dns_allowlist_add("used", &used);
    for (int i = 0; i < DNS_ALLOWLIST_MAX - 1; i++)
        dns_allowlist_add("other", &IP_ADDRESS_V4(198, 51, (uint8_t)(i >> 8), (uint8_t)i));
    CHECK(!dns_allowlist_next(&idle, NULL));
    CHECK_STR(dns_allowlist_next(&used, NULL)->name, "used");
    CHECK(!dns_allowlist_next(&used, dns_allowlist_next(&used, NULL)));
}
