#include "proxy/secrets.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>

#include "base/memory.h"
#include "base/net/http1.h"
#include "proxy/reports.h"
#include "proxy/rules.h"

#define KEPT_VALUES 8
#define MAX_TEXT_BYTES (256 * KIB)

_Static_assert(SECRETS_MAX <= 8 * sizeof(secret_set), "a bit for each secret");

struct secret {
    char *name, *stand_in;
    char *values[KEPT_VALUES]; /* the present one first */
};

static struct secret secrets[SECRETS_MAX];
static unsigned secret_count;
static uint64_t generation;

static struct secret *find(const char *name)
{
    for (unsigned i = 0; i < secret_count; i++)
        if (!strcmp(secrets[i].name, name))
            return &secrets[i];
    return NULL;
}

static bool has_rule(const struct secret_rule *wanted)
{
    const struct egress_rule *host = &wanted->host;
    buffer_for_each (rule, &proxy_rules.secrets, struct secret_rule)
        if (!strcmp(rule->name, wanted->name) && !strcmp(rule->host.name, host->name) &&
            ip_address_equal(&rule->host.address, &host->address) && rule->host.port == host->port)
            return true;
    return false;
}

int secrets_store(const struct proxy_secret *given, struct error *error)
{
    struct secret_rule rule;
    if (secret_rule_parse(given->rule, &rule, error))
        return -error->code;
    struct secret *secret = find(rule.name);
    if (!secret && (!*given->stand_in || secret_count == SECRETS_MAX))
        return error_set(error, ENOENT, "the sandbox has no such secret, and a rotation adds none");
    if (rule.has_host && !has_rule(&rule))
        return error_set(error, EINVAL, "it is for another host or port, which a rotation cannot change");
    char *value = memory_string(given->value);
    if (value && !secret) {
        secrets[secret_count] =
            (struct secret){memory_string(rule.name), .stand_in = memory_string(given->stand_in)};
        secret =
            secrets[secret_count].name && secrets[secret_count].stand_in ? &secrets[secret_count++] : NULL;
    }
    if (!value || !secret) {
        memory_free(value);
        return error_set(error, ENOMEM, "the proxy is out of memory");
    }
    if (secret->values[0])
        report_send(&(struct report){PROXY_ROTATION, .strings = {secret->name}});

    /* The slot that is given up is the oldest, or else the one that holds the same value. */
    size_t slot = 0;
    while (slot < KEPT_VALUES - 1 && secret->values[slot] && strcmp(secret->values[slot], value) != 0)
        slot++;
    memory_free(secret->values[slot]);
    memmove(secret->values + 1, secret->values, slot * sizeof(*secret->values));
    secret->values[0] = value;
    generation++;
    return 0;
}

uint64_t secrets_generation(void)
{
    return generation;
}

secret_set secrets_of_host(const struct egress_destination *host)
{
    secret_set set = 0;
    buffer_for_each (rule, &proxy_rules.secrets, struct secret_rule) {
        const struct secret *secret = egress_rule_names(&rule->host, host) ? find(rule->name) : NULL;
        if (secret)
            set |= (secret_set)1 << (secret - secrets);
    }
    return set;
}

const char *secrets_name(unsigned index)
{
    return secrets[index].name;
}

static struct reader reader_of(const struct buffer *buffer)
{
    return READER_INIT(buffer_text(buffer), buffer->size);
}

static struct reader reader_of_text(const char *text)
{
    return READER_INIT(text, strlen(text));
}

static void append_base64(struct buffer *out, struct reader bytes)
{
    unsigned char *room = buffer_extend(out, (bytes.size + 2) / 3 * 4);
    if (room)
        EVP_EncodeBlock(room, bytes.data, (int)bytes.size);
}

static bool decode_base64(struct reader text, struct buffer *out)
{
    unsigned char *room = text.size && !(text.size % 4) ? buffer_extend(out, text.size / 4 * 3) : NULL;
    if (!room || EVP_DecodeBlock(room, text.data, (int)text.size) != (int)out->size)
        return false;
    buffer_truncate(out, out->size - (text.data[text.size - 1] == '=') - (text.data[text.size - 2] == '='));
    return true;
}

static secret_set swap_plain(secret_set set, struct reader text, struct buffer *out)
{
    secret_set found = 0;
    for (;;) {
        const uint8_t *first = NULL;
        unsigned which = 0;
        for (unsigned i = 0; i < secret_count && text.size; i++) {
            const char *stand_in = secrets[i].stand_in;
            const uint8_t *at =
                set >> i & 1 ? memmem(text.data, text.size, stand_in, strlen(stand_in)) : NULL;
            if (at && (!first || at < first)) {
                first = at;
                which = i;
            }
        }
        size_t before = first ? (size_t)(first - text.data) : text.size;
        buffer_append(out, reader_take(&text, before), before);
        if (!first)
            return found;
        reader_take(&text, strlen(secrets[which].stand_in));
        buffer_append(out, secrets[which].values[0], strlen(secrets[which].values[0]));
        found |= (secret_set)1 << which;
    }
}

static bool is_space(int character)
{
    return character == ' ';
}

secret_set secrets_swap(secret_set set, struct reader value, struct buffer *out, struct echo_filter *filter)
{
    AUTO_BUFFER struct buffer given = BUFFER_INIT(MAX_TEXT_BYTES), real = BUFFER_INIT(MAX_TEXT_BYTES);
    struct reader credentials = value;
    bool is_basic = set && http1_take_text(&credentials, "Basic") &&
                    http1_take_while(&credentials, is_space).size && decode_base64(credentials, &given);
    secret_set found = is_basic ? swap_plain(set, reader_of(&given), &real) : 0;
    if (!found)
        return swap_plain(set, value, out);
    buffer_append(out, value.data, value.size - credentials.size);
    size_t start = out->size;
    append_base64(out, reader_of(&real));
    out->failed |= real.failed;
    if (!out->failed)
        echo_filter_add(filter, READER_INIT(out->data + start, out->size - start), credentials);
    return found;
}

/*
 * The characters of base64 that depend on `text` alone, when that starts `shift` bytes into a group of three.
 */
static struct reader base64_core(const char *text, size_t shift, struct buffer *out)
{
    AUTO_BUFFER struct buffer shifted = BUFFER_INIT(MAX_TEXT_BYTES);
    buffer_printf(&shifted, "%*s%s", (int)shift, "", text);
    append_base64(out, reader_of(&shifted));
    out->failed |= shifted.failed;
    size_t start = (shift * 4 + 2) / 3, end = shifted.size * 4 / 3;
    return out->failed ? reader_of_text("") : READER_INIT(out->data + start, end - start);
}

static void escape_for_url(const char *text, bool keeps_slashes, struct buffer *out)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        buffer_printf(
            out, isalnum(*byte) || strchr(keeps_slashes ? "-._~/" : "-._~", *byte) ? "%c" : "%%%02X", *byte);
}

static void escape_for_json(const char *text, bool keeps_slashes, struct buffer *out)
{
    for (; *text; text++)
        buffer_printf(out, strchr(keeps_slashes ? "\"\\" : "\"\\/", *text) ? "\\%c" : "%c", *text);
}

static void teach_value(const char *value, const char *stand_in, struct echo_filter *filter)
{
    static void (*const escapes[])(const char *, bool, struct buffer *) = {escape_for_url, escape_for_json};
    echo_filter_add(filter, reader_of_text(value), reader_of_text(stand_in));
    for (size_t shift = 0; shift < 3; shift++) {
        AUTO_BUFFER struct buffer real = BUFFER_INIT(MAX_TEXT_BYTES), fake = BUFFER_INIT(MAX_TEXT_BYTES);
        echo_filter_add(filter, base64_core(value, shift, &real), base64_core(stand_in, shift, &fake));
        filter->failed |= real.failed || fake.failed;
    }
    const char *special = value;
    while (isalnum((unsigned char)*special) || *special == '-' || *special == '_')
        special++;
    for (size_t i = 0; *special && i < 2 * ARRAY_SIZE(escapes); i++) {
        AUTO_BUFFER struct buffer escaped = BUFFER_INIT(MAX_TEXT_BYTES);
        escapes[i / 2](value, i % 2, &escaped);
        echo_filter_add(filter, reader_of(&escaped), reader_of_text(stand_in));
        filter->failed |= escaped.failed;
    }
}

void secrets_teach(secret_set set, struct echo_filter *filter)
{
    for (unsigned i = 0; i < secret_count; i++)
        for (size_t age = 0; set >> i & 1 && age < KEPT_VALUES && secrets[i].values[age]; age++)
            teach_value(secrets[i].values[age], secrets[i].stand_in, filter);
}
