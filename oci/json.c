#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "oci/json_node.h"

static const char *const kind_names[] = {
    [JSON_NULL] = "null",       [JSON_BOOLEAN] = "a boolean", [JSON_NUMBER] = "a number",
    [JSON_STRING] = "a string", [JSON_ARRAY] = "an array",    [JSON_OBJECT] = "an object",
};

static const struct json_node *node_of(struct json value)
{
    return json_node_at(value.document, value.node);
}

static const char *text_of(struct json value)
{
    return json_text_at(value.document, node_of(value)->text);
}

static void append_key(struct buffer *path, const char *key)
{
    buffer_printf(path, "%s%.80s", path->size ? "." : "", key);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than JSON_MAX_DEPTH */
static void append_path(struct buffer *path, const struct json_document *document, uint32_t index)
{
    if (!index)
        return;
    const struct json_node *node = json_node_at(document, index);
    append_path(path, document, node->parent);
    if (json_node_at(document, node->parent)->kind == JSON_OBJECT) {
        append_key(path, json_text_at(document, node->key));
        return;
    }
    size_t position = 0;
    for (uint32_t sibling = node->parent + 1; sibling < index; sibling = json_node_at(document, sibling)->end)
        position++;
    buffer_printf(path, "[%zu]", position);
}

void json_fail(struct json value, const char *format, ...)
{
    struct json_document *document = value.document;
    if (document->failed)
        return;
    document->failed = true;

    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer path = BUFFER_INIT(400);
    append_path(&path, document, value.node);
    if (value.missing)
        append_key(&path, value.missing);
    error_set(document->error, EINVAL, "%s%s%s", buffer_text(&path), path.size ? ": " : "", message);
}

void json_fail_memory(struct json_document *document)
{
    if (!document->failed)
        error_set(document->error, ENOMEM, "out of memory");
    document->failed = true;
}

int json_result(const struct json_document *document)
{
    return document->failed ? -document->error->code : 0;
}

struct json json_root(struct json_document *document)
{
    return (struct json){.document = document};
}

bool json_present(struct json value)
{
    return !value.document->failed && !value.missing && node_of(value)->kind != JSON_NULL;
}

bool json_is(struct json value, enum json_kind kind)
{
    return json_present(value) && node_of(value)->kind == kind;
}

bool json_expect(struct json value, enum json_kind kind)
{
    if (json_present(value) && node_of(value)->kind != kind)
        json_fail(value, "expected %s, found %s", kind_names[kind], kind_names[node_of(value)->kind]);
    return json_present(value);
}

bool json_is_blank(struct json value)
{
    static const char *const blanks[ARRAY_SIZE(kind_names)] = {[JSON_BOOLEAN] = "false", [JSON_NUMBER] = "0"};
    if (!json_present(value))
        return true;
    for (uint32_t end = node_of(value)->end; value.node < end; value.node++) {
        const char *blank = blanks[node_of(value)->kind];
        if (node_of(value)->has_nul || strcmp(text_of(value), blank ? blank : "") != 0)
            return false;
    }
    return true;
}

struct json json_require(struct json value)
{
    if (!json_present(value))
        json_fail(value, "a value is required");
    return value;
}

struct json json_member(struct json object, const char *key)
{
    json_for_each (member, object, JSON_OBJECT)
        if (!strcmp(json_key(member), key))
            return member;
    if (!object.missing)
        object.missing = key;
    return object;
}

size_t json_count(struct json array)
{
    size_t count = 0;
    json_for_each (item, array, JSON_ARRAY)
        count++;
    return count;
}

static struct json past_the_end(struct json value)
{
    value.missing = "";
    return value;
}

struct json json_first(struct json container, enum json_kind kind)
{
    if (!json_expect(container, kind) || node_of(container)->end == container.node + 1)
        return past_the_end(container);
    container.node++;
    return container;
}

struct json json_next(struct json item)
{
    const struct json_node *node = node_of(item);
    if (item.document->failed || node->end == json_node_at(item.document, node->parent)->end)
        return past_the_end(item);
    item.node = node->end;
    return item;
}

bool json_boolean(struct json value)
{
    return json_expect(value, JSON_BOOLEAN) && !json_is_blank(value);
}

uint64_t json_unsigned(struct json value, uint64_t maximum)
{
    if (!json_expect(value, JSON_NUMBER))
        return 0;
    const char *text = text_of(value);
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (text[0] != '-' && !*end && !errno && number <= maximum)
        return number;
    json_fail(value, "expected a whole number from 0 to %" PRIu64 ", found %.40s", maximum, text);
    return 0;
}

int64_t json_signed(struct json value, int64_t minimum, int64_t maximum)
{
    if (!json_expect(value, JSON_NUMBER))
        return 0;
    const char *text = text_of(value);
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (!*end && !errno && number >= minimum && number <= maximum)
        return number;
    json_fail(value, "expected a whole number from %" PRId64 " to %" PRId64 ", found %.40s", minimum, maximum,
              text);
    return 0;
}

const char *json_key(struct json member)
{
    return json_text_at(member.document, node_of(member)->key);
}

const char *json_string(struct json value)
{
    if (json_expect(value, JSON_STRING) && node_of(value)->has_nul)
        json_fail(value, "the string contains a NUL character");
    return json_present(value) ? text_of(value) : "";
}

const char *json_scalar(struct json value)
{
    return json_is(value, JSON_NUMBER) ? text_of(value) : json_string(value);
}

int json_choice(struct json value, const char *what, const char *const *names, size_t count)
{
    const char *text = json_string(json_require(value));
    AUTO_BUFFER struct buffer known = BUFFER_INIT(KIB);
    for (size_t i = 0; i < count; i++)
        if (!strcmp(text, names[i]))
            return (int)i;
    for (size_t i = 0; i < count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", names[i]);
    json_fail(value, "unknown %s \"%.80s\" (known: %s)", what, text, buffer_text(&known));
    return -1;
}
