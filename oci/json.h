/*
 * Typed access to a JSON document. A `struct json` names one value, present or not, and knows its path, so
 * that every complaint can say where it is. A null counts as absent. The document remembers its first
 * failure and from then on all of its values read as absent: decode everything, then ask json_result() once.
 * Strings belong to the document.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define JSON_MAX_BYTES (16 * MIB)
#define JSON_MAX_DEPTH 64

enum json_kind {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

struct json_document {
    struct buffer nodes, text; /* see json_node.h */
    struct error *error;
    bool failed;
};

struct json {
    struct json_document *document;
    uint32_t node;       /* the value, or the object that lacks it */
    const char *missing; /* the key that `node` lacks, or NULL */
};

/* Returns 0 or -errno. Either way the caller frees `document`, whose failures all go to `error`. */
int json_parse(struct json_document *document, const char *text, size_t size, struct error *error);
void json_free(struct json_document *document);

/* 0, or the -errno of the first failure. */
int json_result(const struct json_document *document);
/* Records "path: message", unless the document has failed already. */
void json_fail(struct json value, const char *format, ...) PRINTF_LIKE(2, 3);
void json_fail_memory(struct json_document *document);

struct json json_root(struct json_document *document);
bool json_present(struct json value);
bool json_is(struct json value, enum json_kind kind);
/* Whether the value is present. If it is of another kind, fails. */
bool json_expect(struct json value, enum json_kind kind);
/* Whether it holds nothing but nulls, false, zeros and empty strings, at any depth. */
bool json_is_blank(struct json value);
/* Gives `value` back, and fails if it is absent. */
struct json json_require(struct json value);

/* `key` must outlive the result. */
struct json json_member(struct json object, const char *key);

/* The number of items of an array. */
size_t json_count(struct json array);
/* The first item of an array or member of an object, and the one after. See json_for_each. */
struct json json_first(struct json container, enum json_kind kind);
struct json json_next(struct json item);
#define json_for_each(item, container, kind) \
    for (struct json item = json_first(container, kind); !(item).missing; (item) = json_next(item))

/* An absent value gives false, 0 or "". */
bool json_boolean(struct json value);
uint64_t json_unsigned(struct json value, uint64_t maximum);
int64_t json_signed(struct json value, int64_t minimum, int64_t maximum);
const char *json_string(struct json value);
/* A string, or a number as it is written. */
const char *json_scalar(struct json value);
/* The key of an object's member, as json_for_each gives it. */
const char *json_key(struct json member);

/* The index of a required string among `names`, or -1 and a failure that calls it an unknown `what`. */
int json_choice(struct json value, const char *what, const char *const *names, size_t count);
