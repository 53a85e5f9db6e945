#include "rootfs-tools/changes/tree.h"

#include <string.h>

#include "rootfs-tools/changes/arena.h"

void tree_init(struct tree *tree)
{
    *tree =
        (struct tree){.root = arena_alloc(sizeof(struct node)), .unplaced = arena_alloc(sizeof(struct node))};
    tree->root->name = tree->unplaced->name = "";
    tree->root->fd = tree->unplaced->fd = -1;
    tree->unplaced->host.probed = true;
}

void tree_free(struct tree *tree)
{
    map_destroy(&tree->by_name);
}

static struct node *child_named(struct tree *tree, struct node *directory, const char *name, size_t length)
{
    uint64_t hash = hash_bytes((uintptr_t)directory, name, length);
    map_for_each_match (child, &tree->by_name, hash, struct node, by_name)
        if (child->parent == directory && !strncmp(child->name, name, length) && !child->name[length])
            return child;
    struct node *child = arena_alloc(sizeof(*child) + length + 1);
    child->name = memcpy(child + 1, name, length);
    child->parent = directory;
    child->depth = directory->depth + 1;
    child->fd = -1;
    *(directory->last_child ? &directory->last_child->next : &directory->first_child) = child;
    directory->last_child = child;
    map_insert(&tree->by_name, &child->by_name, hash);
    return child;
}

struct node *tree_child(struct tree *tree, struct node *directory, const char *name)
{
    return child_named(tree, directory, name, strlen(name));
}

struct node *tree_descend(struct tree *tree, struct node *directory, const char *path)
{
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length != 1 || *path != '.')
            directory = child_named(tree, directory, path, length);
    }
    return directory;
}

struct node *tree_next_beside(const struct node *node, const struct node *top)
{
    while (node != top && !node->next)
        node = node->parent;
    return node == top ? NULL : node->next;
}

struct node *tree_next(const struct node *node, const struct node *top)
{
    return node->first_child ?: tree_next_beside(node, top);
}

struct node *tree_next_upward(const struct node *node, struct node *top)
{
    if (node == top)
        return NULL;
    if (node && !node->next)
        return node->parent;
    struct node *next = node ? node->next : top;
    while (next->first_child)
        next = next->first_child;
    return next;
}

bool node_is_within(const struct node *node, const struct node *top)
{
    while (node->depth > top->depth)
        node = node->parent;
    return node == top;
}

void node_append_path(struct buffer *out, const struct node *node, const struct node *top)
{
    size_t size = 0;
    for (const struct node *step = node; step != top; step = step->parent)
        size += strlen(step->name) + (step != node);
    char *path = buffer_extend(out, size);
    arena_require(out);
    for (const struct node *step = node; step != top; step = step->parent) {
        if (step != node)
            path[--size] = '/';
        size -= strlen(step->name);
        memcpy(path + size, step->name, strlen(step->name));
    }
}

void node_append_sandbox_path(struct buffer *out, const struct node *node)
{
    const struct node *named = node;
    while (!named->path && named->parent)
        named = named->parent;
    const char *start = named->path ?: "";
    buffer_printf(out, "/%s%s", start, *start && named != node ? "/" : "");
    node_append_path(out, node, named);
}

const struct changes_origin *node_result(const struct node *node)
{
    return node->group ? &node->group->state : node->entry ? &node->entry->state : NULL;
}

bool node_is_removal(const struct node *node)
{
    return node->removed && !node->entry && (node->was.mode || node->raced || node->unchecked);
}

bool node_clears(const struct node *node)
{
    return node->removed || node->emptied || node->group;
}

bool node_is_change(const struct node *node)
{
    if (!node->entry || node->group)
        return node->group || node_is_removal(node);
    const struct changes_origin *result = node_result(node), *was = &node->was;
    if (node->is_top && !was->mode)
        return false;
    return !same_state(was, result) || was->uid != result->uid || was->gid != result->gid;
}

void node_hold_all(struct node *top, enum hold hold)
{
    tree_for_each(node, top) node->hold = node->hold ?: hold;
}

bool same_contents(const struct changes_origin *a, const struct changes_origin *b)
{
    return (a->mode & S_IFMT) == (b->mode & S_IFMT) && a->size == b->size && a->contents == b->contents;
}

bool same_state(const struct changes_origin *a, const struct changes_origin *b)
{
    return a->mode == b->mode && a->xattrs == b->xattrs && same_contents(a, b);
}
