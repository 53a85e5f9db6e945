#include "protocol/audit_ring.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_ERRNO 4095

/* The subject and the detail follow it. */
struct header {
    int64_t time;
    int32_t pid;
    uint32_t step, detail_size;
    uint16_t subject_size, error;
    uint8_t event, action, rule, truncated;
    uint32_t unused; /* in place of padding, which would be copied uninitialised */
};

static uint32_t put(struct audit_ring *ring, uint32_t position, const void *data, size_t size)
{
    size_t start = position % AUDIT_RING_BYTES, first = MIN(size, AUDIT_RING_BYTES - start);
    memcpy(ring->bytes + start, data, first);
    memcpy(ring->bytes, (const char *)data + first, size - first);
    return position + size;
}

void audit_ring_hurry(const struct audit_channel *channel)
{
    eventfd_write(channel->doorbell, 1);
}

/* Returns how much of the ring is in use. */
static uint32_t await_room(const struct audit_channel *channel, uint32_t written, size_t size)
{
    for (;;) {
        uint32_t taken = channel->ring->taken;
        if (written - taken + size <= AUDIT_RING_BYTES)
            return written - taken;
        audit_ring_hurry(channel);
        syscall(SYS_futex, &channel->ring->taken, FUTEX_WAIT, taken, NULL);
    }
}

void audit_ring_append(const struct audit_channel *channel, const struct audit_record *record)
{
    struct audit_ring *ring = channel->ring;
    const char *subject = record->subject ?: "", *detail = record->detail ?: "";
    size_t subject_size = strlen(subject);
    size_t detail_size = record->event == AUDIT_EXEC ? record->detail_size : strlen(detail);
    const struct header header = {
        .time = record->time,
        .pid = record->pid,
        .step = record->step,
        .detail_size = MIN(detail_size, AUDIT_MAX_DETAIL_BYTES),
        .subject_size = MIN(subject_size, AUDIT_MAX_SUBJECT_BYTES),
        .error = record->error,
        .event = record->event,
        .action = record->action,
        .rule = record->rule,
        .truncated = record->truncated || subject_size > AUDIT_MAX_SUBJECT_BYTES ||
                     detail_size > AUDIT_MAX_DETAIL_BYTES,
    };
    size_t size = sizeof(header) + header.subject_size + header.detail_size;
    uint32_t written = ring->written, used = await_room(channel, written, size);
    written = put(ring, written, &header, sizeof(header));
    written = put(ring, written, subject, header.subject_size);
    ring->written = put(ring, written, detail, header.detail_size);

    bool filling = used < AUDIT_RING_BYTES / 2 && used + size >= AUDIT_RING_BYTES / 2;
    if ((ring->asleep && atomic_exchange(&ring->asleep, 0)) || filling)
        audit_ring_hurry(channel);
}

void audit_reader_begin(struct audit_reader *reader)
{
    reader->written = reader->ring->written;
}

static bool take(struct audit_reader *reader, void *out, size_t size)
{
    uint32_t left = reader->written - reader->taken;
    if (left > AUDIT_RING_BYTES || size > left)
        return false;
    size_t start = reader->taken % AUDIT_RING_BYTES, first = MIN(size, AUDIT_RING_BYTES - start);
    memcpy(out, reader->ring->bytes + start, first);
    memcpy((char *)out + first, reader->ring->bytes, size - first);
    reader->taken += size;
    return true;
}

static bool is_valid(const struct header *header)
{
    bool has_rule = header->event == AUDIT_REFUSAL || header->event == AUDIT_LIMIT;
    return header->event < AUDIT_FIRST_BROKER_EVENT && header->action < AUDIT_ACTIONS &&
           header->rule < AUDIT_RULES && has_rule == (header->rule != AUDIT_NO_RULE) && header->time >= 0 &&
           header->pid >= 0 && header->error <= MAX_ERRNO &&
           header->subject_size <= AUDIT_MAX_SUBJECT_BYTES && header->detail_size <= AUDIT_MAX_DETAIL_BYTES;
}

int audit_reader_next(struct audit_reader *reader, struct audit_record *out)
{
    struct header header;
    if (reader->taken == reader->written)
        return 0;
    if (!take(reader, &header, sizeof(header)))
        return -EBADMSG;
    /* Keeps the compiler from reading the shared ring again in place of the copy. */
    atomic_signal_fence(memory_order_seq_cst);
    if (!is_valid(&header) || !take(reader, reader->subject, header.subject_size) ||
        !take(reader, reader->detail, header.detail_size))
        return -EBADMSG;
    reader->subject[header.subject_size] = reader->detail[header.detail_size] = '\0';
    *out = (struct audit_record){
        .event = header.event,
        .action = header.action,
        .rule = header.rule,
        .pid = header.pid,
        .step = header.step,
        .error = header.error,
        .time = header.time,
        .subject = reader->subject,
        .detail = reader->detail,
        .detail_size = header.detail_size,
        .truncated = header.truncated,
    };
    return 1;
}

void audit_reader_end(struct audit_reader *reader)
{
    reader->taken = reader->written;
    if (atomic_exchange(&reader->ring->taken, reader->taken) != reader->taken)
        syscall(SYS_futex, &reader->ring->taken, FUTEX_WAKE, 1);
}

bool audit_reader_sleep(struct audit_reader *reader)
{
    reader->ring->asleep = 1;
    return reader->ring->written == reader->taken;
}
