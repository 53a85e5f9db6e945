/* An input is a size of piece, a choice of a well-formed beginning, and what a guest sends after that. */
#include "tests/inspection_driver.h"

#define HEAD "POST / HTTP/1.1\r\nHost: a\r\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const beginnings[] = {
        "",
        "GET http://",
        "CONNECT a:1 HTTP/1.1\r\n",
        HEAD,
        HEAD "Content-Length: ",
        HEAD "Transfer-Encoding: chunked\r\n",
        HEAD "Upgrade: websocket\r\n",
    };
    struct reader input = READER_INIT(data, size);
    size_t step = 1 + reader_u8(&input);
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(MIB);
    buffer_printf(&bytes, "%s", beginnings[reader_u8(&input) % ARRAY_SIZE(beginnings)]);
    buffer_append(&bytes, input.data, input.size);
    inspection_drive_twice((struct inspection){0}, READER_INIT(bytes.data, bytes.size), step + size / 64);
    return 0;
}
