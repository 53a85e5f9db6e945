#include "broker/audit/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "broker/audit/format.h"

#define BATCH_BYTES (64 * KIB)
/*
 * Space reserved for two rings of records: the one being read when a write fails, and the one that fills
 * until the guests die.
 */
#define SPARE_BYTES (2 * AUDIT_RING_BYTES * (TEXT_MAX_GROWTH + 1))
#define RESERVE_STEP MIB

static void note_failure(struct audit_log *log, int code)
{
    if (!log->failure)
        log->failure = code;
}

static void reserve(struct audit_log *log, uint64_t size)
{
    if (log->failure || size + SPARE_BYTES <= log->reserved)
        return;
    uint64_t wanted = size + SPARE_BYTES + RESERVE_STEP;
    if (fallocate(log->fd, FALLOC_FL_KEEP_SIZE, (off_t)log->reserved, (off_t)(wanted - log->reserved)) &&
        errno != EOPNOTSUPP)
        note_failure(log, errno);
    log->reserved = wanted;
}

/* Writes the pending lines, either all of them or none. */
static bool write_pending(struct audit_log *log)
{
    int err = fd_write_all(log->fd, log->pending.data, log->pending.size);
    if (!err) {
        log->size += log->pending.size;
        return true;
    }
    note_failure(log, -err);
    if (!ftruncate(log->fd, (off_t)log->size))
        lseek(log->fd, (off_t)log->size, SEEK_SET);
    return false;
}

void audit_log_flush(struct audit_log *log)
{
    uint64_t size = log->size + log->pending.size;
    if (!log->pending.size)
        return;
    if (size > log->max_bytes)
        note_failure(log, EFBIG);
    reserve(log, size);
    if (size > log->max_bytes + SPARE_BYTES || !write_pending(log))
        for (size_t i = 0; i < log->pending.size; i++)
            log->lost += log->pending.data[i] == '\n';
    buffer_truncate(&log->pending, 0);
}

int audit_log_begin(struct audit_log *log, int fd, uint64_t max_bytes, const char *members)
{
    *log = (struct audit_log){fd, BUFFER_INIT(MIB), .max_bytes = max_bytes};
    audit_format_head(&log->pending, log->sequence++, clock_read(CLOCK_REALTIME), "start", 0);
    audit_format_text(&log->pending, "csbx", CSBX_VERSION);
    buffer_printf(&log->pending, "%s}\n", members);
    audit_log_flush(log);
    return log->pending.failed ? -ENOMEM : -log->failure;
}

void audit_log_add(struct audit_log *log, const struct audit_record *record)
{
    size_t before = log->pending.size;
    audit_format(&log->pending, log->sequence++, record);
    if (log->pending.failed) {
        buffer_truncate(&log->pending, before);
        note_failure(log, ENOMEM);
        log->lost++;
    }
    if (log->pending.size >= BATCH_BYTES)
        audit_log_flush(log);
}

void audit_log_end(struct audit_log *log, const char *members)
{
    audit_log_flush(log);
    audit_format_head(&log->pending, log->sequence, clock_read(CLOCK_REALTIME), "end", 0);
    audit_format_number(&log->pending, "records", log->sequence + 1 - log->lost);
    audit_format_number(&log->pending, "lost", log->lost);
    buffer_printf(&log->pending, "%s}\n", members);
    if (!log->pending.failed)
        write_pending(log);
    /* Truncating releases the reserved space that was not used. */
    if (ftruncate(log->fd, (off_t)log->size))
        note_failure(log, errno);
    buffer_free(&log->pending);
    fd_close(&log->fd);
}
