/* An input is a server's reply to an ECH probe, and also the EncryptedExtensions in it, once decrypted. */
#include "broker/egress/ech_hello.h"
#include "tests/fuzz/support/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ech_config config;
    struct ech_hello hello;
    AUTO_BUFFER struct buffer record = BUFFER_INIT(MIB);
    bool usable = ech_extensions_read(READER_INIT(data, size), &config) == ECH_IGNORED && config.size;
    ech_hello_write(&hello, usable ? config.public_name : "example.test", "example.test",
                    usable ? &config : NULL, &record);
    REQUIRE(!record.failed);
    /* The hello is random, so no input can have been encrypted for it. */
    enum ech_reply reply = ech_reply_read(&hello, READER_INIT(data, size), &config);
    REQUIRE(reply != ECH_ACCEPTED && reply != ECH_IGNORED);
    ech_hello_free(&hello);
    return 0;
}
