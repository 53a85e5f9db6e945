#include "runtime/summary/summary.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "protocol/audit_record.h"

#define MAX_SECTION_BYTES (64 * MIB)
#define MAX_LINE_BYTES MIB

void summary_section_init(struct summary_section *section)
{
    *section = (struct summary_section){0};
    list_init(&section->entries);
}

void summary_section_free(struct summary_section *section)
{
    list_for_each_safe (entry, &section->entries, struct summary_entry, link)
        memory_free(entry);
    map_destroy(&section->by_text);
}

void summary_init(struct summary *summary)
{
    *summary = (struct summary){.mounts = BUFFER_INIT(AUDIT_MAX_MOUNTS_BYTES)};
    for (size_t topic = 0; topic < SUMMARY_TOPICS; topic++)
        summary_section_init(&summary->sections[topic]);
}

void summary_free(struct summary *summary)
{
    for (size_t topic = 0; topic < SUMMARY_TOPICS; topic++)
        summary_section_free(&summary->sections[topic]);
    buffer_free(&summary->mounts);
}

static struct summary_entry *find(const struct summary_section *section, const char *text, uint64_t hash)
{
    map_for_each_match (known, &section->by_text, hash, struct summary_entry, node)
        if (!strcmp(known->text, text))
            return known;
    return NULL;
}

struct summary_entry *summary_find(const struct summary_section *section, const char *text)
{
    return find(section, text, hash_bytes(0, text, strlen(text) + 1));
}

struct summary_entry *summary_entry(struct summary_section *section, const char *text,
                                    const struct buffer *details)
{
    size_t size = strlen(text) + 1;
    uint64_t hash = hash_bytes(0, text, size);
    struct summary_entry *known = find(section, text, hash);
    if (known)
        return known;

    struct summary_entry *entry = section->bytes < MAX_SECTION_BYTES && !details->failed
                                      ? memory_alloc(sizeof(*entry) + size + details->size)
                                      : NULL;
    if (!entry) {
        section->left_out++;
        return NULL;
    }
    memcpy(mempcpy(entry->text, text, size), buffer_text(details), details->size);
    entry->details_size = details->size;
    map_insert(&section->by_text, &entry->node, hash);
    list_append(&section->entries, &entry->link);
    section->entry_count++;
    section->bytes += sizeof(*entry) + size + details->size;
    return entry;
}

static void end_line(struct summary *summary, struct buffer *line)
{
    if (line->failed)
        summary->damaged++;
    else if (line->size)
        summary_add_line(summary, line->data, line->size);
    buffer_truncate(line, 0);
}

int summary_read(struct summary *summary, int fd)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(MAX_LINE_BYTES);
    char chunk[64 * KIB];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk))));) {
        if (size < 0)
            return -errno;
        for (struct reader rest = READER_INIT(chunk, size); rest.size;) {
            const uint8_t *end = memchr(rest.data, '\n', rest.size);
            size_t length = end ? (size_t)(end - rest.data) : rest.size;
            buffer_append(&line, reader_take(&rest, length), length);
            if (reader_u8(&rest))
                end_line(summary, &line);
        }
    }
    end_line(summary, &line);
    return 0;
}
