/*
 * An audit log, summarised for a person or a program. The log is hostile, and all text in here is safe to
 * print.
 */
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"
#include "oci/json.h"
#include "oci/json_writer.h"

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
    uint64_t last_log; /* for learning.h */
    char note[160];    /* what was done to a written path, with ", " between */
    size_t details_size;
    /*
     * After the line for a person come the details for a program: the key and the value of each member of the
     * record, an empty key, and an exec's arguments. Each string ends in a NUL.
     */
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
    struct buffer mounts; /* the job's --ro, --rw and --cow directories, each with a NUL after it */
    /* If set, it gets each valid record, and only the counts of records are kept. */
    void (*observe)(void *observer, const char *event, struct json record);
    void *observer;
};

void summary_init(struct summary *summary);
void summary_free(struct summary *summary);

void summary_section_init(struct summary_section *section);
void summary_section_free(struct summary_section *section);

/* The entry with that text, or NULL. */
struct summary_entry *summary_find(const struct summary_section *section, const char *text);
/* Finds or adds an entry, and counts nothing. NULL if there is no room for it. */
struct summary_entry *summary_entry(struct summary_section *section, const char *text,
                                    const struct buffer *details);

void summary_add_line(struct summary *summary, const char *line, size_t size);
/* Reads to the end, in bounded memory. Returns 0 or -errno. */
int summary_read(struct summary *summary, int fd);

struct summary_row {
    const struct summary_entry *entry;
    uint64_t rank;
    size_t position;
};

/*
 * A topic's entries, the most telling first, and then a row without one. The caller frees it. NULL without
 * memory.
 */
struct summary_row *summary_sort(const struct summary *summary, enum summary_topic topic);

/* Writes one object that has every entry. Returns 0 or -ENOMEM. */
int summary_write_json(const struct summary *summary, struct json_writer *writer);
/* Without `all`, long sections and long lines are cut. */
void summary_print(const struct summary *summary, bool all, FILE *out);
