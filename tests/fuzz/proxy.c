/*
 * A session of csbx-proxy. An input is a byte of options, a size of piece, what a guest sends, a NUL, and
 * what the server sends. In both, the byte 1 stands for the secret: for its stand-in and for its value.
 */
#include "base/buffer_queue.h"
#include "proxy/http/session.h"
#include "proxy/reports.h"
#include "proxy/rules.h"
#include "tests/fuzz/support/target.h"

#define VALUE "real/value+0123456789"
#define RULES \
    "KEY@secret.test\0KEY@both.test\0\0GET,POST both.test/a/**\0* rules.test/*/b*c\0GET rules.test/@*%2f*"
#define MAX_ROUNDS 2000

void report_send(const struct report *report)
{
}

void report_warning(const char *format, ...)
{
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    static struct proxy_secret older = {"KEY", "csbxstandinstandinsta", "older"}, newer = {"KEY", "", VALUE};
    struct buffer rules = BUFFER_INIT(KIB);
    struct error error;
    buffer_append(&rules, RULES, sizeof(RULES));
    REQUIRE(!proxy_rules_load(&rules, &error) && !secrets_store(&older, &error) &&
            !secrets_store(&newer, &error));
    return 0;
}

static void expand(struct reader bytes, const char *secret, struct buffer *out)
{
    while (bytes.size) {
        char byte = (char)reader_u8(&bytes);
        buffer_append(out, byte == 1 ? secret : &byte, byte == 1 ? strlen(secret) : 1);
    }
}

static bool holds_value(const struct buffer *bytes)
{
    return memmem(buffer_text(bytes), bytes->size, VALUE, strlen(VALUE));
}

/* However a stream is cut and released, the filter makes of it what it makes of the whole. */
static void check_filter(const struct buffer *stream, size_t step)
{
    CLEANUP(echo_filter_free) struct echo_filter filter = {0};
    AUTO_BUFFER struct buffer whole = BUFFER_INIT(GIB), pieces = BUFFER_INIT(GIB);
    secrets_teach(1, &filter);
    struct reader rest = READER_INIT(buffer_text(stream), stream->size);
    echo_filter_apply(&filter, rest, &whole);
    for (size_t round = 0; rest.size; round++) {
        echo_filter_feed(&filter, reader_split(&rest, MIN(step, rest.size)), &pieces);
        if (round % 3)
            echo_filter_release(&filter, &pieces);
    }
    echo_filter_finish(&filter, &pieces);
    REQUIRE(whole.size == pieces.size && !memcmp(buffer_text(&whole), buffer_text(&pieces), whole.size));
    REQUIRE(!holds_value(&whole));
}

static void feed(struct session_side *side, struct buffer *source, size_t step)
{
    size_t size = side->input.size < SESSION_MAX_INPUT_BYTES ? MIN(step, source->size) : 0;
    buffer_append(&side->input, source->data, size);
    buffer_drop(source, size);
}

static void drain(struct session_side *side, struct buffer *all)
{
    buffer_append(all, side->output.data, side->output.size);
    buffer_drop(&side->output, side->output.size);
}

static void converse(struct session *session, struct buffer *from_guest, struct buffer *from_server,
                     size_t step)
{
    AUTO_BUFFER struct buffer to_guest = BUFFER_INIT(16 * MIB), to_server = BUFFER_INIT(16 * MIB);
    bool guest_knows = memmem(buffer_text(from_guest), from_guest->size, "0123456789", strlen("0123456789"));
    for (int round = 0; round < MAX_ROUNDS && !session->is_over; round++) {
        size_t before = from_guest->size + from_server->size;
        feed(&session->guest, from_guest, step);
        if (session->exchange.request_stage != EXCHANGE_HEAD)
            feed(&session->server, from_server, step);
        if (!session_advance(session) && before == from_guest->size + from_server->size) {
            if (session->guest.ended)
                break;
            session->guest.ended = session->server.ended;
            session->server.ended = true;
        }
        if (round % 4 == 3 && session->exchange.filter.held.size)
            session_release(session);
        drain(&session->guest, &to_guest);
        drain(&session->server, &to_server);
    }
    bool has_secret = strcmp(session->host, "rules.test") != 0;
    REQUIRE(guest_knows || !has_secret || !holds_value(&to_guest));
    REQUIRE(guest_knows || (has_secret && session->order.tls) || !holds_value(&to_server));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const hosts[] = {"secret.test", "both.test", "rules.test", "secret.test"};
    struct reader input = READER_INIT(data, size);
    uint8_t options = reader_u8(&input);
    size_t step = 1 + reader_u8(&input) + size / 64;
    if (input.failed)
        return 0;
    const uint8_t *nul = memchr(input.data, '\0', input.size);
    AUTO_BUFFER struct buffer from_guest = BUFFER_INIT(GIB), from_server = BUFFER_INIT(GIB);
    expand(reader_split(&input, nul ? (size_t)(nul - input.data) : input.size), "csbxstandinstandinsta",
           &from_guest);
    reader_u8(&input);
    expand(input, VALUE, &from_server);
    check_filter(&from_server, step);

    struct proxy_order order = {PROXY_CONNECTION, .server.port = 443, .tls = options % 4 != 3};
    snprintf(order.name, sizeof(order.name), "%s", hosts[options % 4]);
    struct session session;
    session_init(&session, &order);
    session.server_is_ready = true;
    converse(&session, &from_guest, &from_server, step);
    session_free(&session);
    return 0;
}
