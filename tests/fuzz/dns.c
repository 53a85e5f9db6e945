/* An input is a guest's query, and a server's reply to whatever it asks. */
#include <stdlib.h>

#include "broker/egress/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What the broker writes, it reads back the same. */
static void check_query(const struct dns_question *question)
{
    char name[EGRESS_NAME_BYTES];
    struct dns_question again;
    AUTO_BUFFER struct buffer query = BUFFER_INIT(DNS_DATAGRAM_BYTES);
    if (!egress_name_parse(question->name, strlen(question->name), name))
        return;
    dns_write_query(&query, 1, name, question->type);
    if (!dns_read_query(READER_INIT(query.data, query.size), &again) ||
        strcmp(again.name, question->name) != 0)
        abort();
}

static void check_reply(struct buffer *reply, const struct dns_question *question)
{
    struct dns_answer answer;
    if (reply->failed || !dns_read_answer(READER_INIT(reply->data, reply->size), question->id, question->name,
                                          question->type, &answer))
        abort();
    buffer_free(reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader message = READER_INIT(data, size);
    struct dns_question question;
    struct dns_answer answer;
    if (!dns_read_question(message, &question))
        return 0;
    check_query(&question);
    if (!dns_read_answer(message, question.id, question.name, question.type, &answer))
        return 0;
    struct buffer reply = BUFFER_INIT(DNS_DATAGRAM_BYTES);
    dns_write_answer(&reply, &question, &answer);
    check_reply(&reply, &question);
    dns_copy_answer(&reply, &question, message);
    check_reply(&reply, &question);
    return 0;
}
