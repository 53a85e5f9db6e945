#include "protocol/file_messages.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"

#define MAX_ERRNO 4095

struct header {
    uint16_t type, flags;
    int32_t error;
    uint16_t name_bytes, text_bytes; /* with the NUL */
    uint32_t data_bytes;
    uint64_t number;
    struct files_status status;
};

_Static_assert(sizeof(struct header) == 80, "running sentries of FILES_VERSION 1 use this layout");

#define MAX_BYTES_WITHOUT_DATA (sizeof(struct header) + 2 * PATH_MAX)

static void move_to_front(struct files_queue *queue)
{
    memmove(queue->bytes, queue->bytes + queue->start, queue->end - queue->start);
    queue->end -= queue->start;
    queue->start = 0;
}

bool files_queue_has_room(const struct files_queue *queue)
{
    return sizeof(queue->bytes) - queue->end >= FILES_MAX_DATA_BYTES + 3 * MAX_BYTES_WITHOUT_DATA;
}

static void append(struct files_queue *queue, const void *bytes, size_t size)
{
    if (size)
        memcpy(queue->bytes + queue->end, bytes, size);
    queue->end += size;
}

void files_queue_put(struct files_queue *queue, const struct files_message *message)
{
    const char *name = message->name ?: "", *text = message->text ?: "";
    const struct header header = {
        .type = (uint16_t)message->type,
        .flags = (uint16_t)message->flags,
        .error = message->error,
        .name_bytes = (uint16_t)(strnlen(name, PATH_MAX - 1) + 1),
        .text_bytes = (uint16_t)(strnlen(text, PATH_MAX - 1) + 1),
        .data_bytes = (uint32_t)MIN(message->size, FILES_MAX_DATA_BYTES),
        .number = message->number,
        .status = message->status,
    };
    append(queue, &header, sizeof(header));
    append(queue, name, header.name_bytes - 1U);
    append(queue, "", 1);
    append(queue, text, header.text_bytes - 1U);
    append(queue, "", 1);
    append(queue, message->data, header.data_bytes);
}

int files_queue_send(struct files_queue *queue, int socket)
{
    while (queue->start < queue->end) {
        struct iovec rest = {queue->bytes + queue->start, queue->end - queue->start};
        const struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT));
        if (sent < 0)
            return -errno;
        queue->start += (size_t)sent;
    }
    queue->start = queue->end = 0;
    return 0;
}

int files_queue_receive(struct files_queue *queue, int fd)
{
    move_to_front(queue);
    ssize_t size = TEMP_FAILURE_RETRY(read(fd, queue->bytes + queue->end, sizeof(queue->bytes) - queue->end));
    if (size <= 0)
        return size ? -errno : -EPIPE;
    queue->end += (size_t)size;
    return 0;
}

static bool is_in_range(const struct header *header)
{
    const struct files_status *status = &header->status;
    return header->type < FILES_TYPES && header->error >= 0 && header->error <= MAX_ERRNO &&
           header->name_bytes <= PATH_MAX && header->text_bytes <= PATH_MAX &&
           header->data_bytes <= FILES_MAX_DATA_BYTES &&
           header->number <= (uint64_t)INT64_MAX - header->data_bytes && status->size <= INT64_MAX &&
           status->modified.tv_nsec >= 0 && status->modified.tv_nsec < SECOND;
}

static bool is_string(const char *bytes, size_t size)
{
    return size && strnlen(bytes, size) == size - 1;
}

int files_queue_take(struct files_queue *queue, struct files_message *out)
{
    struct reader bytes = READER_INIT(queue->bytes + queue->start, queue->end - queue->start);
    struct header header;
    if (!reader_copy(&bytes, &header, sizeof(header)))
        return -EAGAIN;
    if (!is_in_range(&header))
        return -EPROTO;
    *out = (struct files_message){header.type, header.flags, header.error, header.number,
                                  .status = header.status};
    out->name = reader_take(&bytes, header.name_bytes);
    out->text = reader_take(&bytes, header.text_bytes);
    out->data = reader_take(&bytes, out->size = header.data_bytes);
    if (bytes.failed)
        return -EAGAIN;
    if (!is_string(out->name, header.name_bytes) || !is_string(out->text, header.text_bytes))
        return -EPROTO;
    queue->start = queue->end - bytes.size;
    return 0;
}
