/*
 * How a document is stored; for json.c and json_parse.c alone. `nodes` holds the values in the order of the
 * text, so a container is followed by all that is inside it, and `text` holds their keys and contents.
 */
#pragma once

#include "oci/json.h"

struct json_node {
    uint32_t parent;    /* the root, node 0, is its own */
    uint32_t end;       /* the first node that is not inside this one */
    uint32_t key, text; /* offsets of strings; numbers and booleans are kept as written */
    uint8_t kind;
    bool has_nul; /* `text` is cut short by one */
};

static inline struct json_node *json_node_at(const struct json_document *document, uint32_t index)
{
    return (struct json_node *)document->nodes.data + index;
}

static inline const char *json_text_at(const struct json_document *document, uint32_t offset)
{
    return document->text.data + offset;
}
