/* An audit log, boiled down for a person. The log is hostile, and all text in here is safe to print. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"

enum summary_topic {
    SUMMARY_REFUSED,
    SUMMARY_LIMITS,
    SUMMARY_READ_ONLY,
    SUMMARY_RAN,
    SUMMARY_WRITTEN,
    SUMMARY_CONTACTED,
    SUMMARY_READ,
    SUMMARY_TOPICS,
};

struct summary_entry {
    struct map_node node;
    struct list link;
    uint64_t count, sent, received;
    char note[64];
    char text[];
};

struct summary_section {
    struct map by_text;
    struct list entries; /* in the order of their first records */
    size_t entry_count, bytes;
    uint64_t left_out; /* records for which there was no room */
};

struct summary {
    struct summary_section sections[SUMMARY_TOPICS];
    uint64_t records, damaged, other_versions, unknown_events, missing, out_of_order;
    uint64_t next_sequence;
    bool ended;
    char started[40], reason[40];
    uint64_t exit_code;
};

void summary_init(struct summary *summary);
void summary_free(struct summary *summary);

/* Finds or adds an entry, and counts nothing. NULL if there is no room for it. */
struct summary_entry *summary_entry(struct summary_section *section, const char *text);

void summary_add_line(struct summary *summary, const char *line, size_t size);
/* Reads to the end, in bounded memory. Returns 0 or -errno. */
int summary_read(struct summary *summary, int fd);

/* Without `all`, long sections and long lines are cut. */
void summary_print(const struct summary *summary, bool all, FILE *out);
