/* An input's first byte chooses one of the server's decoders, and the rest is what a client or a guest sends.
 */
#include <stdlib.h>
#include <string.h>

#include "api/serve/decode.h"
#include "api/serve/guest_reply.h"
#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void try_sandbox(struct json body)
{
    struct sandbox_spec spec;
    if (!decode_sandbox(body, &spec))
        require(spec.timeout > 0 && spec.timeout <= MAX_TIMEOUT && !strpbrk(spec.host_mask, "\r\n "));
    network_spec_free(&spec.network);
}

static void try_network(struct json body)
{
    CLEANUP(network_spec_free) struct network_spec network = {0};
    decode_network_update(body, &network);
}

static void try_command(struct json message)
{
    struct command_spec spec;
    if (!decode_command(message, &spec))
        json_for_each (variable, json_member(spec.process, "envs"), JSON_OBJECT)
            require(!strchr(json_key(variable), '='));
}

static void try_input(struct json message)
{
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(MIB);
    decode_input(message, &bytes);
    require(decode_selector(message).pid >= 0);
}

static void try_signal(struct json message)
{
    decode_terminal_size(message);
    require(decode_signal(message) > 0);
}

/* The lines are a Host, an Authorization, the parameters of a list, a Range, and a file's name in a form. */
static void try_head(char *text)
{
    struct error error;
    struct target_host host;
    struct page page;
    char user[16];
    const char *lines[9];
    int64_t time = 0;
    AUTO_BUFFER struct buffer filter = BUFFER_INIT(KIB);
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        lines[i] = strsep(&text, "\n");
    decode_host(lines[0] ?: "", "example.org:443", &host);
    require(!host.sandbox[0] || (host.is_own && host.port));
    if (!decode_basic_user(lines[1] ?: "", user, sizeof(user), &error))
        require(!strchr(user, ':'));
    decode_time(lines[2] ?: "", &time);
    require(time >= 0);
    decode_metadata_filter(lines[3] ?: "", &filter, &error);
    if (!decode_page(lines[4], lines[5], lines[6], &page, &error))
        require(page.limit && page.limit <= MAX_PAGE_ITEMS);
    uint64_t start = 0, end = 100;
    decode_range(lines[7], &start, &end);
    require(end <= 100);
    decode_form_file_name(lines[8] ?: "", (char[PATH_MAX + 1]){0});
}

static void try_guest_reply(struct reader bytes)
{
    struct guest_reply reply;
    struct http1_field field;
    long size = message_measure_head(bytes);
    if (size <= 0 || !guest_reply_parse(reader_split(&bytes, (size_t)size), &reply))
        return;
    while (message_take_field(&reply.fields, &field) > 0)
        require(!memchr(field.value.data, '\r', field.value.size) &&
                !memchr(field.value.data, '\0', field.value.size));
    struct body body = body_start(&reply.framing);
    for (struct reader part; body_next(&body, &bytes, &part) == BODY_DATA;)
        require(part.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const decoders[])(struct json) = {try_sandbox, try_network, try_command, try_input,
                                                    try_signal};
    struct reader input = READER_INIT(data, size);
    struct json_document document = {0};
    struct error error;
    size_t before = memory_in_use(), choice = reader_u8(&input) % 8;
    if (input.failed)
        return 0;
    if (choice < ARRAY_SIZE(decoders)) {
        struct reader message = input;
        if (decode_envelope(&message, &error))
            message = input;
        if (!json_parse(&document, (const char *)message.data, message.size, &error))
            decoders[choice](json_root(&document));
        json_free(&document);
    } else if (choice == ARRAY_SIZE(decoders)) {
        try_guest_reply(input);
    } else {
        AUTO_BUFFER struct buffer text = BUFFER_INIT(size);
        buffer_append(&text, input.data, input.size);
        try_head(text.data);
    }
    require(memory_in_use() == before);
    return 0;
}
