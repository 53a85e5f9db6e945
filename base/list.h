/*
 * Intrusive circular lists, like Linux's list_head. A head and a node are the same type; a node that is in no
 * list points at itself.
 */
#pragma once

#include "base/macros.h"

struct list {
    struct list *next, *previous;
};

#define LIST_INIT(name) \
    { \
        &(name), &(name) \
    }

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

/* For a head: it has no nodes. For a node: it is in no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

/* Puts `node` before `position`; with a head, that is at the end. */
static inline void list_append(struct list *position, struct list *node)
{
    node->next = position;
    node->previous = position->previous;
    position->previous->next = node;
    position->previous = node;
}

static inline void list_prepend(struct list *head, struct list *node)
{
    list_append(head->next, node);
}

/* Harmless on an initialised node that is in no list. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Moves all of `from` to the end of `to`. */
static inline void list_splice(struct list *to, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}

/* The structure around `node`, or NULL if `node` is the head. */
static inline void *list_entry_or_null(const struct list *head, struct list *node, size_t offset)
{
    return node == head ? NULL : (char *)node - offset;
}

#define list_first(head, type, member) \
    ((type *)list_entry_or_null(head, (head)->next, offsetof(type, member)))
#define list_next(head, item, type, member) \
    ((type *)list_entry_or_null(head, (item)->member.next, offsetof(type, member)))

/* Declares `item`. */
#define list_for_each(item, head, type, member) \
    for (type *item = list_first(head, type, member); item; item = list_next(head, item, type, member))

/* The same, for a body that may remove `item` (and only `item`). */
#define list_for_each_safe(item, head, type, member) \
    for (type *item = list_first(head, type, member), *item##_next; \
         item && (item##_next = list_next(head, item, type, member), true); item = item##_next)
