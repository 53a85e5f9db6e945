#include "runtime/cgroups/dbus.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/fd.h"

#define TIMEOUT_SECONDS 30
#define MAX_MESSAGE_BYTES MIB
#define BYTE_ORDER_MARK (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 'l' : 'B')

enum message_type {
    METHOD_CALL = 1,
    METHOD_RETURN,
    METHOD_ERROR,
};

enum field {
    FIELD_OBJECT = 1,
    FIELD_INTERFACE,
    FIELD_METHOD,
    FIELD_DESTINATION = 6,
    FIELD_SIGNATURE = 8,
};

/* An array of fields follows, and after padding to 8 the body. */
struct header {
    uint8_t byte_order, type, flags, version;
    uint32_t body_size, serial;
};

void dbus_put_number(struct buffer *out, uint32_t number)
{
    buffer_align(out, sizeof(number));
    buffer_append(out, &number, sizeof(number));
}

void dbus_put_string(struct buffer *out, const char *text)
{
    dbus_put_number(out, (uint32_t)strlen(text));
    buffer_append(out, text, strlen(text) + 1);
}

void dbus_put_signature(struct buffer *out, const char *signature)
{
    buffer_append(out, &(uint8_t){(uint8_t)strlen(signature)}, 1);
    buffer_append(out, signature, strlen(signature) + 1);
}

struct dbus_array dbus_open_array(struct buffer *out, size_t item_alignment)
{
    dbus_put_number(out, 0);
    size_t length_at = out->size - sizeof(uint32_t);
    buffer_align(out, item_alignment);
    return (struct dbus_array){length_at, out->size};
}

void dbus_close_array(struct buffer *out, struct dbus_array array)
{
    uint32_t length = (uint32_t)(out->size - array.items_at);
    if (!out->failed)
        memcpy(out->data + array.length_at, &length, sizeof(length));
}

static void put_field(struct buffer *out, enum field field, const char *type, const char *value)
{
    buffer_align(out, 8);
    buffer_append(out, &(uint8_t){field}, 1);
    dbus_put_signature(out, type);
    if (field == FIELD_SIGNATURE)
        dbus_put_signature(out, value);
    else
        dbus_put_string(out, value);
}

static int send_call(struct dbus *bus, const struct dbus_call *call)
{
    const struct buffer *body = call->signature ? call->arguments : &BUFFER_INIT(0);
    struct header header = {BYTE_ORDER_MARK, METHOD_CALL, 0, 1, (uint32_t)body->size, ++bus->serial};
    AUTO_BUFFER struct buffer message = BUFFER_INIT(MAX_MESSAGE_BYTES);
    buffer_append(&message, &header, sizeof(header));
    struct dbus_array fields = dbus_open_array(&message, 8);
    put_field(&message, FIELD_OBJECT, "o", call->object);
    put_field(&message, FIELD_INTERFACE, "s", call->interface);
    put_field(&message, FIELD_METHOD, "s", call->method);
    put_field(&message, FIELD_DESTINATION, "s", call->destination);
    if (call->signature)
        put_field(&message, FIELD_SIGNATURE, "g", call->signature);
    dbus_close_array(&message, fields);
    buffer_align(&message, 8);
    buffer_append(&message, buffer_text(body), body->size);
    return message.failed || body->failed ? -ENOMEM : fd_send(bus->socket, message.data, message.size, -1);
}

static int receive_exactly(const struct dbus *bus, void *data, size_t size)
{
    ssize_t received = size ? recv(bus->socket, data, size, MSG_WAITALL) : 0;
    if (received < 0)
        return errno == EAGAIN ? -ETIMEDOUT : -errno;
    return (size_t)received == size ? 0 : -ECONNRESET;
}

static int receive_into(const struct dbus *bus, struct buffer *out, size_t size)
{
    buffer_truncate(out, 0);
    void *room = buffer_extend(out, size);
    return out->failed ? -EMSGSIZE : receive_exactly(bus, room, size);
}

/* Only one call is ever outstanding, so whatever is not a signal answers it, and no field matters. */
static int receive_message(const struct dbus *bus, struct header *header, struct buffer *body)
{
    uint32_t fields_size;
    int err = receive_exactly(bus, header, sizeof(*header));
    if (!err && header->byte_order != BYTE_ORDER_MARK)
        err = -EPROTO;
    if (!err)
        err = receive_exactly(bus, &fields_size, sizeof(fields_size));
    if (!err)
        err = receive_into(bus, body, ROUND_UP((size_t)fields_size, 8));
    return err ? err : receive_into(bus, body, header->body_size);
}

static const char *take_string(struct reader *reader)
{
    uint32_t length;
    reader_copy(reader, &length, sizeof(length));
    const char *text = reader_take(reader, (size_t)length + 1);
    return text && !text[length] ? text : NULL;
}

const char *dbus_variant_string(const struct buffer *reply)
{
    static const char padded_signature[4] = "\1s";
    struct reader reader = READER_INIT(reply->data, reply->size);
    const char *signature = reader_take(&reader, sizeof(padded_signature));
    bool is_string = signature && !memcmp(signature, padded_signature, sizeof(padded_signature));
    return is_string ? take_string(&reader) : NULL;
}

int dbus_call(struct dbus *bus, const struct dbus_call *call, struct buffer *reply, struct error *error)
{
    struct header header = {0};
    int err = send_call(bus, call);
    while (!err && header.type != METHOD_RETURN && header.type != METHOD_ERROR)
        err = receive_message(bus, &header, reply);
    if (err)
        return error_system(error, -err, "%s", call->method);
    if (header.type == METHOD_RETURN)
        return 0;
    const char *reason = take_string(&READER_INIT(reply->data, reply->size));
    return error_set(error, EREMOTEIO, "%s: %s", call->method, reason ? reason : "refused");
}

/* It claims no identity, and so gets the one that the peer sees, even from inside a user namespace. */
static int authenticate(const struct dbus *bus)
{
    static const char request[] = "\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n";
    char answer[256] = "";
    int err = fd_send(bus->socket, request, sizeof(request) - 1, -1);
    for (size_t size = 0, lines = 0; !err && lines < 2; size++) {
        err = size + 1 < sizeof(answer) ? receive_exactly(bus, &answer[size], 1) : -EPROTO;
        lines += answer[size] == '\n';
    }
    return !err && !strstr(answer, "\nOK ") ? -EACCES : err;
}

int dbus_open(struct dbus *bus, const char *path, bool is_manager, struct error *error)
{
    static const struct dbus_call hello = {"org.freedesktop.DBus", "/org/freedesktop/DBus",
                                           "org.freedesktop.DBus", .method = "Hello"};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    *bus = (struct dbus){.socket = -1};
    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >= (int)sizeof(address.sun_path))
        return error_system(error, ENAMETOOLONG, "%s", path);
    bus->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bus->socket < 0 || setsockopt(bus->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
        connect(bus->socket, (struct sockaddr *)&address, sizeof(address)))
        return error_system(error, errno, "%s", path);
    int err = authenticate(bus);
    if (err)
        return error_system(error, -err, "%s", path);
    AUTO_BUFFER struct buffer name = BUFFER_INIT(MAX_MESSAGE_BYTES);
    return is_manager ? 0 : dbus_call(bus, &hello, &name, error);
}

void dbus_close(struct dbus *bus)
{
    fd_close(&bus->socket);
}
