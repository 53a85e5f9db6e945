#include "protocol/tunables.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define SPACE " \t\n"

struct tunables tunables = {
    .max_backlog = 4096,
    .local_ports = {32768, 60999},
    /* Linux's default allows no group, but there ping can use raw sockets. */
    .ping_groups = {0, INT_MAX},
    .keepalive_idle = 7200,
    .keepalive_interval = 75,
    .keepalive_count = 9,
    .max_segment_bytes = SHM_UNLIMITED,
    .max_segments = SEGMENTS_MAX,
    .max_message_bytes = 8192,
    .max_queue_bytes = 16384,
    .max_message_queues = MAX_MESSAGE_QUEUES,
    .mqueue = {256, 10, 8192, 10, 8192},
};

static const struct tunable {
    const char *path;
    uint64_t *values;
    size_t count;
    uint64_t minimum, maximum;
} table[] = {
    {"net/core/somaxconn", &tunables.max_backlog, 1, 0, UINT16_MAX},
    {"net/ipv4/ip_local_port_range", tunables.local_ports, 2, 1, UINT16_MAX},
    {"net/ipv4/ping_group_range", tunables.ping_groups, 2, 0, UINT32_MAX},
    {"net/ipv4/tcp_keepalive_intvl", &tunables.keepalive_interval, 1, 1, INT16_MAX},
    {"net/ipv4/tcp_keepalive_probes", &tunables.keepalive_count, 1, 1, INT8_MAX},
    {"net/ipv4/tcp_keepalive_time", &tunables.keepalive_idle, 1, 1, INT16_MAX},
    {"net/ipv6/bindv6only", &tunables.v6_only, 1, 0, 1},
    {"kernel/shmmax", &tunables.max_segment_bytes, 1, 0, UINT64_MAX},
    {"kernel/shmmni", &tunables.max_segments, 1, 0, SEGMENTS_MAX},
    {"kernel/msgmax", &tunables.max_message_bytes, 1, 0, MAX_MESSAGE_BYTES},
    {"kernel/msgmnb", &tunables.max_queue_bytes, 1, 0, INT_MAX},
    {"kernel/msgmni", &tunables.max_message_queues, 1, 0, MAX_MESSAGE_QUEUES},
    {"fs/mqueue/msg_default", &tunables.mqueue.default_messages, 1, 1, MAX_MQUEUE_MESSAGES},
    {"fs/mqueue/msg_max", &tunables.mqueue.max_messages, 1, 1, MAX_MQUEUE_MESSAGES},
    {"fs/mqueue/msgsize_default", &tunables.mqueue.default_message_bytes, 1, 128, MAX_MESSAGE_BYTES},
    {"fs/mqueue/msgsize_max", &tunables.mqueue.max_message_bytes, 1, 128, MAX_MESSAGE_BYTES},
    {"fs/mqueue/queues_max", &tunables.mqueue.max_queues, 1, 0, MAX_MQUEUES},
};

const char *tunable_path(size_t index)
{
    if (index < ARRAY_SIZE(table))
        return table[index].path;
    index -= ARRAY_SIZE(table);
    return index < tunables.passed_on.count ? tunables.passed_on.items[index].key : NULL;
}

static const struct tunable *find(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        if (!strcmp(table[i].path, path))
            return &table[i];
    return NULL;
}

int tunable_set(const char *path, const char *text)
{
    const struct tunable *tunable = find(path);
    if (!tunable)
        return -ENOENT;
    uint64_t values[2];
    for (size_t i = 0; i < tunable->count; i++) {
        char *end;
        text += strspn(text, SPACE);
        if (!isdigit((unsigned char)*text))
            return -EINVAL;
        uint64_t value = strtoull(text, &end, 0);
        values[i] = MIN(MAX(value, tunable->minimum), tunable->maximum);
        text = end;
    }
    if (text[strspn(text, SPACE)])
        return -EINVAL;
    memcpy(tunable->values, values, tunable->count * sizeof(*values));
    return 0;
}

bool tunable_show(const char *path, struct buffer *out)
{
    const struct tunable *tunable = find(path);
    const char *text = oci_pairs_find(&tunables.passed_on, path);
    for (size_t i = 0; out && tunable && i < tunable->count; i++)
        buffer_printf(out, "%" PRIu64 "%c", tunable->values[i], i + 1 < tunable->count ? '\t' : '\n');
    if (out && text)
        buffer_printf(out, "%s\n", text);
    return tunable || text;
}
