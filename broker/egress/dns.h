/* Reads and writes DNS messages (RFC 1035). Every message that is read is hostile. */
#pragma once

#include "base/buffer.h"
#include "policy/egress.h"

#define DNS_MAX_ADDRESSES 32
#define DNS_MAX_NAME_BYTES 255
#define DNS_DATAGRAM_BYTES 512
#define DNS_INTERNET 1 /* the class */

enum dns_type {
    DNS_A = 1,
    DNS_NS = 2,
    DNS_CNAME = 5,
    DNS_SOA = 6,
    DNS_PTR = 12,
    DNS_MX = 15,
    DNS_TXT = 16,
    DNS_AAAA = 28,
    DNS_SRV = 33,
};

enum dns_code {
    DNS_SUCCESS = 0,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
};

struct dns_question {
    uint16_t id, flags, type, class;
    char name[EGRESS_NAME_BYTES];         /* in lower case, with ? for each byte that no host name has */
    uint8_t spelling[DNS_MAX_NAME_BYTES]; /* the name as it came, which a reply has to repeat */
    size_t spelling_size;
};

struct dns_answer {
    int code; /* a dns_code */
    bool truncated;
    char alias[EGRESS_NAME_BYTES]; /* where a CNAME chain ends, if the server did not follow it */
    struct ip_address addresses[DNS_MAX_ADDRESSES];
    size_t address_count;
    uint32_t lifetime; /* the TTL, in seconds */
};

/* Parses a standard query or its reply, with one question. Returns false for anything else. */
bool dns_read_question(struct reader message, struct dns_question *out);
/* The same, and false for a reply. */
bool dns_read_query(struct reader message, struct dns_question *out);
/* `name` is in canonical form (policy/egress.h). */
void dns_write_query(struct buffer *out, uint16_t id, const char *name, uint16_t type);

/* False unless it is a reply to that query. Only addresses that the name's own chain leads to are taken. */
bool dns_read_answer(struct reader message, uint16_t id, const char *name, uint16_t type,
                     struct dns_answer *out);
/*
 * Writes the code, and as many of the addresses as `out` has room for, which is at least DNS_DATAGRAM_BYTES.
 */
void dns_write_answer(struct buffer *out, const struct dns_question *question,
                      const struct dns_answer *answer);
/* Writes a server's reply about the same name as one to `question`, or says that it does not fit. */
void dns_copy_answer(struct buffer *out, const struct dns_question *question, struct reader message);
