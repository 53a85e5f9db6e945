/* An input is a size of piece, a stage of the handshake, and what a guest sends: records, or a hello's
 * extensions. */
#include "tests/inspection_driver.h"

#define HELLO_BYTES 44 /* with no session, cipher suite or compression method, and the extensions' length */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void put_length(uint8_t *at, size_t length)
{
    at[0] = (uint8_t)(length >> 8);
    at[1] = (uint8_t)length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = READER_INIT(data, size);
    size_t step = 1 + reader_u8(&input);
    uint8_t choice = reader_u8(&input);
    struct inspection start = {.protocol = choice & 4 ? INSPECTED_TLS : INSPECTED_UNKNOWN,
                               .tls.stage = choice & 3};
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(MIB);
    if (choice & 8) {
        uint8_t head[5 + HELLO_BYTES] = {22, 3, 1, [5] = 1};
        put_length(head + 3, HELLO_BYTES + input.size);
        put_length(head + 7, HELLO_BYTES - 4 + input.size);
        put_length(head + sizeof(head) - 2, input.size);
        buffer_append(&bytes, head, sizeof(head));
    }
    buffer_append(&bytes, input.data, input.size);
    inspection_drive_twice(start, READER_INIT(bytes.data, bytes.size), step + size / 64);
    inspection_observe_server(&start, input);
    return 0;
}
