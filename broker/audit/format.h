/* Formats audit records as lines of JSON. docs/audit.md describes the format. */
#pragma once

#include "protocol/audit_record.h"

void audit_format(struct buffer *out, uint64_t sequence, const struct audit_record *record);

/* The start of a line, up to its pid. The caller adds other members, and then "}\n". */
void audit_format_head(struct buffer *out, uint64_t sequence, int64_t time, const char *event, int pid);

/* Each appends a comma and a member. */
void audit_format_number(struct buffer *out, const char *key, uint64_t number);
void audit_format_text(struct buffer *out, const char *key, const char *bytes);
/* An array of the strings in `bytes`, which `separator` ends or divides. */
void audit_format_list(struct buffer *out, const char *key, const char *bytes, size_t size, char separator);
