#include "broker/egress/resolver.h"

#include <errno.h>
#include <stdio.h>

#include "base/memory.h"
#include "broker/audit/sink.h"
#include "broker/egress/dns_allowlist.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/egress/meter.h"
#include "broker/egress/routing.h"
#include "broker/egress/upstream.h"
#include "protocol/network_requests.h"

#define LARGEST_HOSTS (16 * MIB)
#define MAX_HOSTS 1024
#define MAX_RESTARTS 8

struct host {
    char name[EGRESS_NAME_BYTES];
    struct ip_address address;
};

struct lookup {
    struct resolver_client *client;
    struct audit_actor actor;
    struct ip_endpoint server;
    struct dns_question question;
    size_t domains_tried, restarts;
    int code_if_not_found; /* a dns_code: what the search domains so far have said of the name */
    struct upstream_query query;
    struct list link;
};

static struct name_settings settings;
static struct buffer hosts = {.limit = MAX_HOSTS * sizeof(struct host)}; /* those with allowed names */
static struct buffer hosts_text = {.limit = LARGEST_HOSTS};
static struct list lookups = LIST_INIT(lookups);
static size_t lookup_count;

/* A guest that has the same file finds these without asking. */
static void note_host(const char *name, const struct ip_address *address)
{
    struct host *host = egress_resolves(gate_rules(), name) ? buffer_extend(&hosts, sizeof(*host)) : NULL;
    if (!host)
        return;
    snprintf(host->name, sizeof(host->name), "%s", name);
    host->address = *address;
    dns_allowlist_add(name, address);
}

static bool answers_guests(void)
{
    return gate_rules()->layer_count || routing_proxy();
}

static void select_hosts(void)
{
    buffer_truncate(&hosts, 0);
    AUTO_FREE char *text = memory_string(buffer_text(&hosts_text));
    name_files_parse_hosts(text, note_host);
}

void resolver_read_files(int fd_directory, bool rules_may_change)
{
    static bool done;
    if (done || !answers_guests() || (egress_allows_nothing(gate_rules()) && !rules_may_change))
        return;
    done = true;
    name_files_read_settings(fd_directory, &settings);
    if (!settings.server_count)
        settings.servers[settings.server_count++].address = IP_ADDRESS_V4(127, 0, 0, 1);
    bool known = name_files_read("/etc/hosts", fd_directory, &hosts_text);
    if (known)
        select_hosts();
    if (!known || !rules_may_change)
        buffer_free(&hosts_text);
}

bool resolver_takes(const struct ip_endpoint *destination)
{
    return destination->port == DNS_PORT && (answers_guests() || gate_is_sealed());
}

static bool is_for_addresses(const struct dns_question *question)
{
    return question->type == DNS_A || question->type == DNS_AAAA;
}

/*
 * Whether a query of this type is forwarded. HTTPS records, for one, are not: they invite QUIC and Encrypted
 * Client Hello.
 */
static bool is_passed_on(const struct dns_question *question)
{
    static const uint16_t types[] = {DNS_A,  DNS_NS,  DNS_CNAME, DNS_SOA, DNS_PTR,
                                     DNS_MX, DNS_TXT, DNS_AAAA,  DNS_SRV};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (question->type == types[i])
            return question->class == DNS_INTERNET;
    return false;
}

static void audit(struct audit_actor actor, const char *name, const char *addresses, int error)
{
    audit_sink_add(actor, (struct audit_record){AUDIT_LOOKUP, .rule = routing_hint(), .error = error,
                                                .subject = name, .detail = addresses});
}

static void record(struct audit_actor actor, const char *name, const struct dns_answer *answer)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(4 * KIB);
    for (size_t i = 0; i < answer->address_count; i++) {
        dns_allowlist_add(name, &answer->addresses[i]);
        buffer_printf(&text, "%s", i ? " " : "");
        egress_address_print(&text, &answer->addresses[i]);
    }
    int error = answer->code == DNS_NO_SUCH_NAME ? ENOENT : EAGAIN;
    audit(actor, name, buffer_text(&text), answer->code ? error : 0);
}

/* `message` is a server's own reply, or empty. */
static void reply(const struct lookup *lookup, const struct dns_answer *answer, struct reader message)
{
    AUTO_BUFFER struct buffer out = BUFFER_INIT(lookup->client->largest_reply);
    if (message.size && !is_for_addresses(&lookup->question))
        dns_copy_answer(&out, &lookup->question, message);
    else
        dns_write_answer(&out, &lookup->question, answer);
    if (!out.failed)
        lookup->client->reply(lookup->client, &lookup->server, READER_INIT(out.data, out.size));
}

static void answer_here(const struct lookup *lookup, const struct dns_answer *answer)
{
    record(lookup->actor, lookup->question.name, answer);
    reply(lookup, answer, READER_INIT("", 0));
}

static void destroy(struct lookup *lookup)
{
    upstream_cancel(&lookup->query);
    list_remove(&lookup->link);
    lookup_count--;
    memory_free(lookup);
}

static bool is_searched(const struct dns_question *question)
{
    return is_for_addresses(question) && !strchr(question->name, '.');
}

/* A name without a dot is tried in each search domain, and then by itself. */
static void choose_next_name(struct lookup *lookup)
{
    const char *name = lookup->question.name;
    char *out = lookup->query.name;
    size_t domains = is_searched(&lookup->question) ? settings.domain_count : 0;
    while (lookup->domains_tried < domains)
        if (snprintf(out, EGRESS_NAME_BYTES, "%s.%s", name, settings.domains[lookup->domains_tried++]) <
            EGRESS_NAME_BYTES)
            return;
    memcpy(out, name, EGRESS_NAME_BYTES);
    lookup->domains_tried++;
}

static bool has_next_name(const struct lookup *lookup)
{
    return is_searched(&lookup->question) && lookup->domains_tried <= settings.domain_count;
}

static void finish(struct lookup *lookup, const struct dns_answer *answer, struct reader message)
{
    record(lookup->actor, lookup->question.name, answer);
    if (meter_take_datagram(message.size))
        reply(lookup, answer, message);
    destroy(lookup);
}

/*
 * As in glibc, a search goes on after any answer without addresses. If no name has one, an empty answer
 * outranks a server's failure, and that outranks "no such name".
 */
static void continue_search(struct lookup *lookup, int code, struct reader message)
{
    if (code == DNS_SUCCESS || lookup->code_if_not_found == DNS_NO_SUCH_NAME)
        lookup->code_if_not_found = code;
    if (!has_next_name(lookup))
        return finish(lookup, &(struct dns_answer){.code = lookup->code_if_not_found}, message);
    lookup->query.type = lookup->question.type;
    choose_next_name(lookup);
    upstream_ask(&lookup->query);
}

static void on_answer(struct upstream_query *query, const struct dns_answer *answer, struct reader message)
{
    struct lookup *lookup = container_of(query, struct lookup, query);
    if (answer->alias[0] && is_for_addresses(&lookup->question) && lookup->restarts++ < MAX_RESTARTS) {
        memcpy(query->name, answer->alias, sizeof(query->name));
        return upstream_ask(query);
    }
    /*
     * getaddrinfo() joins the answers for A and AAAA, which must be about one host. So the search for AAAA
     * does not pass a name that has an A record.
     */
    if (query->type == DNS_AAAA && !answer->code && !answer->address_count && has_next_name(lookup)) {
        query->type = DNS_A;
        return upstream_ask(query);
    }
    if (query->type != lookup->question.type && answer->address_count)
        finish(lookup, &(struct dns_answer){.code = DNS_SUCCESS}, message);
    else if (answer->address_count || !is_searched(&lookup->question))
        finish(lookup, answer, message);
    else
        continue_search(lookup, answer->code, message);
}

/* A name that the hosts file has is not looked for elsewhere, whichever version its addresses are of. */
static bool find_host(const struct dns_question *question, struct dns_answer *out)
{
    bool found = false;
    struct reader all = READER_INIT(hosts.data, hosts.size);
    for (const struct host *host; is_for_addresses(question) && (host = reader_take(&all, sizeof(*host)));) {
        if (strcmp(host->name, question->name) != 0)
            continue;
        found = true;
        if (ip_address_is_v4(&host->address) == (question->type == DNS_A) &&
            out->address_count < DNS_MAX_ADDRESSES)
            out->addresses[out->address_count++] = host->address;
    }
    return found;
}

static bool is_allowed(const char *name, size_t length)
{
    char plain[EGRESS_NAME_BYTES];
    return !gate_is_sealed() && egress_name_parse(name, length, plain) &&
           egress_resolves(gate_rules(), plain);
}

/*
 * A guest's resolver tries the search domains before an allowed name. Such queries are not recorded as
 * refusals.
 */
static bool is_search_for_allowed(const char *name)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
        for (size_t i = 0; i < settings.domain_count; i++)
            if (!strcmp(dot + 1, settings.domains[i]) && is_allowed(name, (size_t)(dot - name)))
                return true;
    return false;
}

static void refuse(const struct lookup *lookup)
{
    const char *name = lookup->question.name;
    if (!is_search_for_allowed(name))
        audit_sink_refusal(lookup->actor, AUDIT_ALLOW_NET, AUDIT_RESOLVE, name[0] ? name : ".",
                           gate_is_sealed() ? "the sandbox has no network" : "no rule allows it");
    reply(lookup, &(struct dns_answer){.code = DNS_NO_SUCH_NAME}, READER_INIT("", 0));
}

/* Every name has a placeholder, so a container's search for a name in its domains would stop at the first. */
static bool is_left_to_proxy(const char *name)
{
    return routing_defers_name(name) && (flows_are_outward() || !is_search_for_allowed(name));
}

static void answer_with_placeholder(const struct lookup *lookup)
{
    struct dns_answer answer = {0};
    if (lookup->question.type == DNS_A)
        answer.addresses[answer.address_count++] = routing_placeholder_for(lookup->question.name);
    answer_here(lookup, &answer);
}

static void pass_on(const struct lookup *asked, size_t size)
{
    bool room = lookup_count < RESOLVER_MAX_LOOKUPS && meter_take_datagram(size);
    struct lookup *lookup = room ? memory_copy(asked, sizeof(*asked)) : NULL;
    if (!lookup)
        return answer_here(asked, &(struct dns_answer){.code = DNS_SERVER_FAILURE});
    list_append(&lookups, &lookup->link);
    lookup_count++;
    lookup->code_if_not_found = DNS_NO_SUCH_NAME;
    lookup->query =
        (struct upstream_query){.settings = &settings, .type = asked->question.type, .done = on_answer};
    choose_next_name(lookup);
    upstream_ask(&lookup->query);
}

bool resolver_ask(struct resolver_client *client, struct audit_actor actor, const struct ip_endpoint *server,
                  struct reader message)
{
    struct lookup lookup = {.client = client, .actor = actor, .server = *server};
    const struct dns_question *question = &lookup.question;
    struct dns_answer known = {0};
    if (!dns_read_query(message, &lookup.question))
        return false;
    if (!is_allowed(question->name, strlen(question->name)))
        refuse(&lookup);
    else if (is_left_to_proxy(question->name))
        answer_with_placeholder(&lookup);
    else if (!is_passed_on(question) || find_host(question, &known))
        answer_here(&lookup, &known);
    else
        pass_on(&lookup, message.size);
    return true;
}

void resolver_follow_rules(void)
{
    dns_allowlist_prune(gate_rules());
    select_hosts();
    list_for_each_safe (lookup, &lookups, struct lookup, link) {
        if (is_allowed(lookup->question.name, strlen(lookup->question.name)))
            continue;
        refuse(lookup);
        destroy(lookup);
    }
}

/* The query has been sent upstream, so it is recorded even though nobody waits for the answer. */
void resolver_forget(struct resolver_client *client)
{
    list_for_each_safe (lookup, &lookups, struct lookup, link) {
        if (lookup->client != client)
            continue;
        audit(lookup->actor, lookup->question.name, NULL, ECANCELED);
        destroy(lookup);
    }
}

void resolver_overhear(struct audit_actor actor, struct reader message)
{
    struct dns_question question;
    struct dns_answer answer;
    if (dns_read_question(message, &question) &&
        dns_read_answer(message, question.id, question.name, question.type, &answer))
        record(actor, question.name, &answer);
}
