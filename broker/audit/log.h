/*
 * The audit log, the file behind --audit. Lines are numbered, buffered and written in batches. Disk space for
 * the last lines is reserved in advance, so a full log still holds all that guests did until they were
 * killed.
 */
#pragma once

#include "protocol/audit_ring.h"

#define AUDIT_LOG_MAX_BYTES (256 * MIB)

struct audit_log {
    int fd;
    struct buffer pending;
    uint64_t sequence; /* of the next line */
    uint64_t lost;     /* lines that have a number and are not in the file */
    uint64_t max_bytes, size, reserved;
    int failure; /* EFBIG at the size limit, or the first failed write's errno; ends the job */
};

/* Takes over `fd`, an empty file, and writes the first record, with `members` in it. Returns 0 or -errno. */
int audit_log_begin(struct audit_log *log, int fd, uint64_t max_bytes, const char *members);
void audit_log_add(struct audit_log *log, const struct audit_record *record);
void audit_log_flush(struct audit_log *log);
/* Writes the last record, with `members` (each after a comma) in it, and closes the file. */
void audit_log_end(struct audit_log *log, const char *members);
