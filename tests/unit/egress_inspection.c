/* Which hosts the broker finds in TLS and HTTP, and what it lets go before it knows. */
#include "tests/check.h"
#include "tests/inspection_driver.h"

#define GET(host) "GET / HTTP/1.1\r\nHost: " host "\r\n\r\n"
#define POST(fields) "POST / HTTP/1.1\r\nHost: a\r\n" fields "\r\n"
#define CHUNKED POST("Transfer-Encoding: chunked\r\n")

/* Extensions, with their types and lengths. */
#define NAME_A "\0\0\0\6\0\4\0\0\1A"
#define NAME_B "\0\0\0\6\0\4\0\0\1b"
#define BYTES(text) READER_INIT(text, sizeof(text) - 1)

static struct inspection_result inspect(struct reader bytes)
{
    return inspection_drive_twice((struct inspection){0}, bytes, 1);
}

TEST(each_request_of_a_connection_gives_its_host)
{
    static const char *const cases[][2] = {
        {GET("A.test.:8080") "\r\n" GET("b"), "a.test b "},
        {"get / HTTP/1.0\r\nhOsT:\ta \r\n\r\n", "a "},
        {"GET HTTP://a/x HTTP/1.1\r\nHost: a\r\n\r\nGET https://b:1?c HTTP/1.0\r\n\r\n", "a:80 b:1 "},
        {POST("Content-Length: 27\r\n") GET("x") GET("b"), "a b "},
        {CHUNKED "1b;x=y\r\n" GET("x") "\r\n0\r\nSum: 1\r\n\r\n" GET("b"), "a b "},
        {"CONNECT a:443 HTTP/1.1\r\n\r\n" GET("b"), "a:443 b "},
        {POST("Upgrade: websocket\r\n") "\x81\x1b" GET("x"), "a "},
        {POST("Upgrade: websocket\r\n") GET("b"), "a b "},
        {"SSH-2.0-client\r\n" GET("x"), ""},
        {"EHLO client\r\n", ""},
        {"GET key\r\n", ""},
        {"*1\r\n$4\r\nPING\r\n", ""},
        {"ping", ""},
        {"hello there", ""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct inspection_result result = inspect(READER_INIT(cases[i][0], strlen(cases[i][0])));
        CHECK_STR(result.fault ?: result.names, cases[i][1]);
        CHECK_EQ(result.cleared, strlen(cases[i][0]));
    }
}

TEST(a_request_that_could_hide_a_host_is_held_back_whole)
{
    /* What may leave, and what follows it. */
    static const char *const cases[][2] = {
        {"", POST("Host: b\r\n")},
        {"", "GET http://a/ HTTP/1.1\r\nHost: b\r\n\r\n"},
        {"", "GET http://a@b/ HTTP/1.1\r\nHost: a\r\n\r\n"},
        {"", "GET ftp://b/ HTTP/1.1\r\nHost: a\r\n\r\n"},
        {"", "GET / HTTP/1.0\r\n\r\n"},
        {"", "GET http://b/\r\n"},
        {"", "GET\t/ HTTP/1.1\r\nHost: b\r\n\r\n"},
        {"", "GET / HTTP/1.1\nHost: b\n\n"},
        {"", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"},
        {"", GET("192.0.2.1")},
        {"", GET("[::1]")},
        {"", GET("a, b")},
        {"", GET("a\r\n b")},
        {"", POST("Host : b\r\n")},
        {"", POST("X: y\rHost: b\r\n")},
        {"", POST("Content-Length: 1\r\nContent-Length: 1\r\n")},
        {"", POST("Content-Length: +1\r\n")},
        {"", POST("Content-Length: 18446744073709551617\r\n")},
        {"", POST("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n")},
        {"", POST("Transfer-Encoding: xchunked\r\n")},
        {CHUNKED, "0x1\r\n"},
        {CHUNKED, "1;\"\r\n"},
        {CHUNKED "1\r\nx", "y\r\n"},
        {CHUNKED "0\r\n", "Host: b\r\n\r\n"},
        {POST("Upgrade: h2c\r\n"), "PRI * HTTP/2.0\r\n\r\n"},
        {GET("a"), "\x16\x03\x01"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
        buffer_printf(&text, "%s%s", cases[i][0], cases[i][1]);
        struct inspection_result result = inspect(READER_INIT(text.data, text.size));
        if (!result.fault || result.cleared != strlen(cases[i][0]))
            check_fail(__FILE__, __LINE__, "%zu bytes may leave of: %s", result.cleared, text.data);
    }
}

TEST(a_request_that_outgrows_the_buffer_is_refused)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_printf(&text, "GET /%070000d HTTP/1.1\r\nHost: b\r\n\r\n", 0);
    struct inspection_result result =
        inspection_drive_twice((struct inspection){0}, READER_INIT(text.data, text.size), 4096);
    CHECK(result.fault && !result.cleared);
}

/* In records of at most `fragment` bytes. */
static void put_hello(struct buffer *out, struct reader extensions, size_t fragment)
{
    uint8_t hello[256] = {1, 0, 0, (uint8_t)(43 + extensions.size), 3, 3, [40] = 2, 0x13, 1,
                          1, 0, 0, (uint8_t)extensions.size};
    memcpy(hello + 47, extensions.data, extensions.size);
    for (struct reader rest = READER_INIT(hello, 47 + extensions.size); rest.size;) {
        size_t size = MIN(fragment, rest.size);
        buffer_append(out, (uint8_t[]){22, 3, 1, 0, (uint8_t)size}, 5);
        buffer_append(out, reader_take(&rest, size), size);
    }
}

static const char *outcome_of_hello(struct reader before, struct reader extensions, size_t fragment)
{
    static struct inspection_result result;
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(4 * KIB);
    buffer_append(&bytes, before.data, before.size);
    put_hello(&bytes, extensions, fragment);
    result = inspect(READER_INIT(bytes.data, bytes.size));
    CHECK_EQ(result.cleared, result.fault ? 0 : bytes.size);
    return result.fault ?: result.names;
}

TEST(a_tls_hello_gives_its_one_name_in_clear_or_is_held_back)
{
    CHECK_STR(outcome_of_hello(BYTES(""), BYTES(NAME_A), 200), "a ");
    CHECK_STR(outcome_of_hello(BYTES(""), BYTES("\0\x15\0\1x" NAME_B), 1), "b ");
    CHECK_STR(outcome_of_hello(BYTES(""), BYTES(""), 200), "a TLS hello without a server name");
    CHECK(strstr(outcome_of_hello(BYTES(""), BYTES(NAME_A "\xff\xce\0\0"), 200), "ESNI"));
    const struct reader malformed[][2] = {
        {BYTES(""), BYTES(NAME_A NAME_B)},
        {BYTES(""), BYTES("\0\0\0\12\0\10\0\0\1a\0\0\1b")},
        {BYTES(""), BYTES("\0\0\0\10\0\6\0\0\3a\0b")},
        {BYTES(""), BYTES(NAME_A "\0")},
        {BYTES("\x15\0\0\0\2\1\x5a"), BYTES(NAME_B)},
        {BYTES("\x16\3\1\0\0"), BYTES(NAME_B)},
        {BYTES("\x80\x2e\1\3\3"), BYTES(NAME_B)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
        CHECK_STR(outcome_of_hello(malformed[i][0], malformed[i][1], 200), "a malformed TLS hello");
}

static struct inspection_result send_two_hellos(struct reader server_random)
{
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(4 * KIB);
    struct inspection inspection = {0};
    struct inspection_result result = {0};
    put_hello(&bytes, BYTES(NAME_A), 200);
    buffer_append(&bytes, "\x14\3\3\0\1\1", 6);
    size_t before_second = bytes.size;
    put_hello(&bytes, BYTES(NAME_B), 200);
    inspection_drive(&inspection, READER_INIT(bytes.data, bytes.size), 7, &result);
    CHECK_EQ(result.cleared, before_second);
    inspection_observe_server(&inspection, BYTES("\x16\3\3\0\x58\2\0\0\x54\3\3"));
    inspection_observe_server(&inspection, server_random);
    inspection_drive(&inspection, READER_INIT(bytes.data, bytes.size), 7, &result);
    CHECK_EQ(result.cleared, bytes.size);
    return result;
}

TEST(a_second_tls_hello_waits_for_the_server_and_is_inspected_after_a_retry)
{
    CHECK_STR(send_two_hellos(BYTES("\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
                                    "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"))
                  .names,
              "a b ");
    CHECK_STR(send_two_hellos(BYTES("any other thirty-two bytes will do")).names, "a ");
}

TEST(datagrams_that_could_name_a_host_are_told_from_others)
{
    static const uint8_t initial[1200] = {0xc3};
    CHECK(inspection_datagram_fault(4433, READER_INIT(initial, sizeof(initial))));
    CHECK(inspection_datagram_fault(443, BYTES("")));
    CHECK(inspection_datagram_fault(5684, BYTES("\x16\xfe\xfd")));
    CHECK(!inspection_datagram_fault(123, READER_INIT(initial, 48)));
}
