#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

#include "base/log.h"
#include "oci/json_node.h"

struct parser {
    struct json_document *document;
    uint32_t container; /* the innermost one that is open */
    uint32_t key;       /* of the next member */
    int depth;
    const char *complaint; /* why a callback gave up, if that is about a place in the text */
};

static uint32_t node_count(const struct json_document *document)
{
    return (uint32_t)(document->nodes.size / sizeof(struct json_node));
}

static uint32_t add_text(struct json_document *document, const void *text, size_t size)
{
    uint32_t offset = (uint32_t)document->text.size;
    buffer_append(&document->text, text, size);
    buffer_extend(&document->text, 1);
    return offset;
}

static bool add_node(struct parser *parser, enum json_kind kind, const void *text, size_t size)
{
    struct json_document *document = parser->document;
    struct json_node node = {
        .parent = parser->container,
        .end = node_count(document) + 1,
        .key = parser->key,
        .text = add_text(document, text, size),
        .kind = kind,
        .has_nul = memchr(text, '\0', size) != NULL,
    };
    buffer_append(&document->nodes, &node, sizeof(node));
    if (document->nodes.failed || document->text.failed)
        json_fail_memory(document);
    return !document->failed;
}

static int on_null(void *parser)
{
    return add_node(parser, JSON_NULL, "", 0);
}

static int on_boolean(void *parser, int value)
{
    const char *text = value ? "true" : "false";
    return add_node(parser, JSON_BOOLEAN, text, strlen(text));
}

static int on_number(void *parser, const char *text, size_t size)
{
    return add_node(parser, JSON_NUMBER, text, size);
}

static int on_string(void *parser, const unsigned char *text, size_t size)
{
    return add_node(parser, JSON_STRING, text, size);
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct parser *parser = context;
    parser->key = add_text(parser->document, text, size);
    if (memchr(text, '\0', size))
        parser->complaint = "a key contains a NUL character";
    return !parser->complaint;
}

static bool open_container(struct parser *parser, enum json_kind kind)
{
    _Static_assert(JSON_MAX_DEPTH == 64, "the message below gives the limit");
    if (++parser->depth > JSON_MAX_DEPTH)
        parser->complaint = "nested deeper than 64 levels";
    if (parser->complaint || !add_node(parser, kind, "", 0))
        return false;
    parser->container = node_count(parser->document) - 1;
    return true;
}

static int on_object(void *parser)
{
    return open_container(parser, JSON_OBJECT);
}

static int on_array(void *parser)
{
    return open_container(parser, JSON_ARRAY);
}

static int on_close(void *context)
{
    struct parser *parser = context;
    struct json_node *node = json_node_at(parser->document, parser->container);
    node->end = node_count(parser->document);
    parser->container = node->parent;
    parser->depth--;
    return true;
}

static int compare_keys(const void *left, const void *right, void *document)
{
    return strcmp(json_text_at(document, json_node_at(document, *(const uint32_t *)left)->key),
                  json_text_at(document, json_node_at(document, *(const uint32_t *)right)->key));
}

/* Parsers disagree on which of two equal keys wins, so whoever vetted the file may have read the other. */
static void refuse_repeated_keys(struct json object)
{
    struct json_document *document = object.document;
    AUTO_BUFFER struct buffer list = BUFFER_INIT(GIB);
    json_for_each (member, object, JSON_OBJECT)
        buffer_append(&list, &member.node, sizeof(member.node));
    if (list.failed)
        json_fail_memory(document);
    if (!list.data)
        return;

    uint32_t *members = (uint32_t *)list.data;
    size_t count = list.size / sizeof(*members);
    qsort_r(members, count, sizeof(*members), compare_keys, document);
    for (size_t i = 1; i < count; i++)
        if (!compare_keys(&members[i - 1], &members[i], document))
            json_fail((struct json){.document = document, .node = members[i]}, "the key is given twice");
}

/*
 * yajl does not check its allocations, so a failure must not return. 125 is the status of csbx's own
 * failures.
 */
static void *library_resize(void *context, void *block, size_t size)
{
    void *resized = realloc(block, size);
    if (!resized) {
        log_error("cannot read JSON: out of memory");
        _exit(125);
    }
    return resized;
}

static void *library_alloc(void *context, size_t size)
{
    return library_resize(context, NULL, size);
}

static void library_free(void *context, void *block)
{
    free(block);
}

static void fail_at(struct json_document *document, const char *text, size_t offset, const char *complaint)
{
    size_t line = 1, column = 0;
    for (size_t i = 0; i < offset; i++) {
        if (text[i] == '\n') {
            line++;
            column = 0;
        } else if ((text[i] & 0xc0) != 0x80) { /* a column is a character, not a byte */
            column++;
        }
    }
    json_fail(json_root(document), "line %zu, column %zu: %.*s", line, MAX(column, 1),
              (int)strcspn(complaint, "\n"), complaint);
}

static void fail_syntax(struct parser *parser, yajl_handle handle, const char *text, size_t offset)
{
    unsigned char *message = yajl_get_error(handle, false, NULL, 0);
    const char *complaint = parser->complaint ? parser->complaint : (char *)message;
    fail_at(parser->document, text, offset, complaint ? complaint : "not JSON");
    yajl_free_error(handle, message);
}

static void read_values(struct json_document *document, const char *text, size_t size)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_close,
        .yajl_start_array = on_array,
        .yajl_end_array = on_close,
    };
    yajl_alloc_funcs allocator = {.malloc = library_alloc, .realloc = library_resize, .free = library_free};
    struct parser parser = {.document = document};
    yajl_handle handle = yajl_alloc(&callbacks, &allocator, &parser);
    if (yajl_parse(handle, (const unsigned char *)text, size) != yajl_status_ok)
        fail_syntax(&parser, handle, text, yajl_get_bytes_consumed(handle));
    else if (parser.depth)
        fail_at(document, text, size, "the file ends before the JSON is complete");
    else if (yajl_complete_parse(handle) != yajl_status_ok)
        fail_syntax(&parser, handle, text, size);
    yajl_free(handle);
}

/* Whether this is the escape of a UTF-16 surrogate whose second digit is one of `digits`. */
static bool is_surrogate(const char *text, size_t size, const char *digits)
{
    return size >= 4 && !strncmp(text, "\\u", 2) && tolower((unsigned char)text[2]) == 'd' &&
           strchr(digits, tolower((unsigned char)text[3]));
}

/*
 * yajl makes a "?" of a high surrogate that stands alone, or joins it with whichever escape follows. Of a low
 * one it makes three bytes that are not UTF-8. Python writes such escapes for a file name that is not UTF-8,
 * and a rule would then name another file.
 */
static void refuse_lone_surrogates(struct json_document *document, const char *text, size_t size)
{
    const size_t escape = strlen("\\ud800");
    for (size_t at = 0; at + escape <= size && !document->failed; at += text[at] == '\\' ? 2 : 1) {
        if (is_surrogate(text + at, escape, "cdef"))
            fail_at(document, text, at + 1, "a \\u escape is only the second half of a character");
        if (!is_surrogate(text + at, escape, "89ab"))
            continue;
        if (!is_surrogate(text + at + escape, size - at - escape, "cdef"))
            fail_at(document, text, at + 1, "a \\u escape is only the first half of a character");
        at += escape;
    }
}

static bool is_only_space(const char *text, size_t size)
{
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    return !size;
}

/* With a byte order mark, or without: JSON starts with an ASCII character, half of which is then zero. */
static bool is_wide(const char *text, size_t size)
{
    return size >= 2 &&
           (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2) || !text[0] != !text[1]);
}

int json_parse(struct json_document *document, const char *text, size_t size, struct error *error)
{
    *document = (struct json_document){.nodes = BUFFER_INIT(GIB), .text = BUFFER_INIT(GIB), .error = error};
    struct json root = json_root(document);
    size_t mark = size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;

    if (size > JSON_MAX_BYTES)
        json_fail(root, "the file is larger than %lu MiB", JSON_MAX_BYTES / MIB);
    else if (is_only_space(text + mark, size - mark))
        json_fail(root, "the file is empty");
    else if (is_wide(text, size))
        json_fail(root, "the file is in UTF-16 or UTF-32; save it as UTF-8");
    else
        read_values(document, text + mark, size - mark);
    refuse_lone_surrogates(document, text + mark, size - mark);

    for (uint32_t i = 0; i < node_count(document) && !document->failed; i++)
        if (json_node_at(document, i)->kind == JSON_OBJECT)
            refuse_repeated_keys((struct json){.document = document, .node = i});
    return json_result(document);
}

void json_free(struct json_document *document)
{
    buffer_free(&document->nodes);
    buffer_free(&document->text);
}
