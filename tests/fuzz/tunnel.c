/* An input is a choice of proxy and a size of piece, and then what the proxy replies, and a no_proxy and a
 * URL. */
#include "broker/egress/tunnel_handshake.h"
#include "policy/no_proxy.h"
#include "tests/fuzz/support/target.h"

/* Returns how many bytes the handshake has taken, when they come `step` at a time. */
static size_t shake_hands(struct tunnel_handshake *handshake, struct reader bytes, size_t step)
{
    AUTO_BUFFER struct buffer request = BUFFER_INIT(MIB);
    size_t taken = 0;
    tunnel_handshake_begin(handshake, &request);
    for (size_t arrived = 0; arrived < bytes.size;) {
        arrived = MIN(arrived + step, bytes.size);
        for (size_t size = 1; size; taken += size) {
            size =
                tunnel_handshake_read(handshake, READER_INIT(bytes.data + taken, arrived - taken), &request);
            REQUIRE(size <= arrived - taken);
        }
    }
    return taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = READER_INIT(data, MIN(size, TUNNEL_MAX_MESSAGE_BYTES));
    uint8_t choice = reader_u8(&input);
    struct proxy_url proxy = {choice & 1, .has_login = choice & 2, .user = "user"};
    struct tunnel_handshake whole = {&proxy, choice & 4 ? "example.test" : "", .destination.port = 443},
                            pieces = whole;
    size_t taken = shake_hands(&whole, input, input.size);
    REQUIRE(shake_hands(&pieces, input, 1 + choice / 8U + size / 64) == taken && whole.stage == pieces.stage);
    REQUIRE((whole.stage == TUNNEL_FAILED) == (whole.error && *whole.cause));

    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_append(&text, input.data, input.size);
    no_proxy_matches(text.data, "www.example.test", &IP_ADDRESS_V4(192, 0, 2, 1), 443);
    if (!proxy_url_parse(buffer_text(&text), &proxy, &(struct error){0}))
        REQUIRE(proxy.endpoint.port && !strpbrk(proxy.user, "\r\n") && !strpbrk(proxy.password, "\r\n"));
    return 0;
}
