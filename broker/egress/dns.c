#include "broker/egress/dns.h"

#include <ctype.h>

#include "base/net/endpoint.h"

#define FLAG_REPLY 0x8000
#define FLAGS_OPERATION 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define FLAGS_CODE 0x000f
#define HEADER_BYTES 12
#define QUESTION_TAIL_BYTES 4
#define RECORD_HEAD_BYTES 12 /* with a compression pointer as its name */
#define MAX_LABEL_BYTES 63
#define POINTER_MARK 0xc0
#define POINTER (POINTER_MARK << 8)
#define MAX_POINTERS 32
#define MAX_ALIASES 16
#define MAX_RECORDS 256

struct header {
    uint16_t id, flags, questions, answers, authorities;
};

struct record {
    char name[EGRESS_NAME_BYTES];
    uint16_t type, class;
    uint32_t lifetime;
    struct reader data;
};

static bool append_label(char name[EGRESS_NAME_BYTES], struct reader label)
{
    size_t length = strlen(name);
    if (label.failed || length + !!length + label.size >= EGRESS_NAME_BYTES)
        return false;
    if (length)
        name[length++] = '.';
    while (label.size) {
        int character = reader_u8(&label);
        name[length++] =
            (char)(isalnum(character) || character == '-' || character == '_' ? tolower(character) : '?');
    }
    name[length] = '\0';
    return true;
}

/* Compression pointers refer into `message`, so an empty `message` forbids them. */
static bool take_name(struct reader *from, struct reader message, char name[EGRESS_NAME_BYTES])
{
    struct reader elsewhere;
    name[0] = '\0';
    for (int pointers = 0; pointers < MAX_POINTERS;) {
        uint8_t length = reader_u8(from);
        if (!length)
            return !from->failed;
        if (length < POINTER_MARK) {
            if (length > MAX_LABEL_BYTES || !append_label(name, reader_split(from, length)))
                return false;
            continue;
        }
        size_t offset = (size_t)(length - POINTER_MARK) << 8 | reader_u8(from);
        if (from->failed)
            return false;
        elsewhere = message;
        reader_take(&elsewhere, offset);
        from = &elsewhere;
        pointers++;
    }
    return false;
}

static bool take_question(struct reader *from, struct header *header, struct dns_question *out)
{
    header->id = out->id = reader_be16(from);
    header->flags = out->flags = reader_be16(from);
    header->questions = reader_be16(from);
    header->answers = reader_be16(from);
    header->authorities = reader_be16(from);
    reader_be16(from);
    struct reader spelling = *from;
    if (header->questions != 1 || header->flags & FLAGS_OPERATION ||
        !take_name(from, READER_INIT("", 0), out->name))
        return false;
    out->spelling_size = spelling.size - from->size;
    reader_copy(&spelling, out->spelling, out->spelling_size);
    out->type = reader_be16(from);
    out->class = reader_be16(from);
    return !from->failed;
}

bool dns_read_question(struct reader message, struct dns_question *out)
{
    struct header header;
    return take_question(&message, &header, out);
}

bool dns_read_query(struct reader message, struct dns_question *out)
{
    return dns_read_question(message, out) && !(out->flags & FLAG_REPLY);
}

static bool take_record(struct reader *from, struct reader message, struct record *out)
{
    if (!take_name(from, message, out->name))
        return false;
    out->type = reader_be16(from);
    out->class = reader_be16(from);
    out->lifetime = reader_be32(from);
    out->data = reader_split(from, reader_be16(from));
    return !from->failed;
}

static void note_address(const struct record *record, struct dns_answer *out)
{
    int family = record->type == DNS_A ? AF_INET : AF_INET6;
    bool fits = record->data.size == (family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr));
    if ((record->type == DNS_A || record->type == DNS_AAAA) && fits && out->address_count < DNS_MAX_ADDRESSES)
        out->addresses[out->address_count++] = ip_address_from(family, record->data.data);
}

/* Notes the addresses of `name`. Returns whether it is an alias instead, and then replaces it. */
static bool follow(struct reader records, size_t count, struct reader message, char name[EGRESS_NAME_BYTES],
                   uint16_t type, struct dns_answer *out)
{
    struct record record;
    for (size_t i = 0; i < MIN(count, MAX_RECORDS) && take_record(&records, message, &record); i++) {
        if (record.class != DNS_INTERNET || strcmp(record.name, name) != 0)
            continue;
        out->lifetime = MIN(out->lifetime, record.lifetime);
        if (record.type == type) {
            note_address(&record, out);
        } else if (record.type == DNS_CNAME && take_name(&record.data, message, record.name) &&
                   record.name[0] && !strchr(record.name, '?')) {
            memcpy(name, record.name, EGRESS_NAME_BYTES);
            return true;
        }
    }
    return false;
}

bool dns_read_answer(struct reader message, uint16_t id, const char *name, uint16_t type,
                     struct dns_answer *out)
{
    struct reader records = message;
    struct header header;
    struct dns_question question;
    if (!take_question(&records, &header, &question) || !(header.flags & FLAG_REPLY) || header.id != id ||
        question.type != type || question.class != DNS_INTERNET || strcmp(question.name, name) != 0)
        return false;
    *out = (struct dns_answer){
        .code = header.flags & FLAGS_CODE,
        .truncated = header.flags & FLAG_TRUNCATED,
        .lifetime = INT32_MAX,
    };
    int aliases = 0;
    while (!out->code && aliases < MAX_ALIASES &&
           follow(records, header.answers, message, question.name, type, out))
        aliases++;
    /* A server that has followed the CNAME chain and found nothing includes an authority record. */
    if (aliases && !out->address_count && !header.authorities)
        memcpy(out->alias, question.name, sizeof(out->alias));
    return true;
}

static void put16(struct buffer *out, unsigned number)
{
    buffer_append(out, (uint8_t[]){(uint8_t)(number >> 8), (uint8_t)number}, 2);
}

static void put_header(struct buffer *out, struct header header)
{
    const uint16_t fields[] = {header.id, header.flags, 1, header.answers, 0, 0};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        put16(out, fields[i]);
}

void dns_write_query(struct buffer *out, uint16_t id, const char *name, uint16_t type)
{
    put_header(out, (struct header){.id = id, .flags = FLAG_RECURSION_DESIRED});
    while (*name) {
        uint8_t length = (uint8_t)strcspn(name, ".");
        buffer_append(out, &length, 1);
        buffer_append(out, name, length);
        name += length + (name[length] == '.');
    }
    buffer_extend(out, 1);
    put16(out, type);
    put16(out, DNS_INTERNET);
}

static void put_reply_start(struct buffer *out, const struct dns_question *question, unsigned flags,
                            size_t answers)
{
    flags |= FLAG_REPLY | FLAG_RECURSION_AVAILABLE | (question->flags & FLAG_RECURSION_DESIRED);
    put_header(out,
               (struct header){.id = question->id, .flags = (uint16_t)flags, .answers = (uint16_t)answers});
    buffer_append(out, question->spelling, question->spelling_size);
    put16(out, question->type);
    put16(out, question->class);
}

void dns_write_answer(struct buffer *out, const struct dns_question *question,
                      const struct dns_answer *answer)
{
    size_t length = question->type == DNS_A ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    size_t room = out->limit - HEADER_BYTES - question->spelling_size - QUESTION_TAIL_BYTES;
    size_t count = MIN(answer->address_count, room / (RECORD_HEAD_BYTES + length));
    put_reply_start(out, question, (unsigned)answer->code, count);
    for (size_t i = 0; i < count; i++) {
        put16(out, POINTER | HEADER_BYTES);
        put16(out, question->type);
        put16(out, DNS_INTERNET);
        put16(out, answer->lifetime >> 16);
        put16(out, answer->lifetime);
        put16(out, (unsigned)length);
        buffer_append(out, answer->addresses[i].bytes + sizeof(struct ip_address) - length, length);
    }
}

void dns_copy_answer(struct buffer *out, const struct dns_question *question, struct reader message)
{
    if (message.size > out->limit)
        return put_reply_start(out, question, FLAG_TRUNCATED, 0);
    /* Both spellings are equally long, so the pointers in what follows stay right. */
    reader_be16(&message);
    struct reader rest_of_header = reader_split(&message, HEADER_BYTES - sizeof(question->id));
    reader_take(&message, question->spelling_size);
    put16(out, question->id);
    buffer_append(out, rest_of_header.data, rest_of_header.size);
    buffer_append(out, question->spelling, question->spelling_size);
    buffer_append(out, message.data, message.size);
}
