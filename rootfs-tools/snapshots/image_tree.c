#include "rootfs-tools/snapshots/image_tree.h"

#include <archive_entry.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/acl.h"
#include "base/memory.h"
#include "base/text.h"
#include "rootfs-tools/snapshots/contents.h"
#include "rootfs-tools/unpack.h"

#define MAX_SYMLINKS 40
/* Symlinks can lead deeper than any path is long. This bounds the recursions below. */
#define MAX_DEPTH (PATH_MAX / 2)
#define MAX_XATTR_BYTES MIB

struct image_inode {
    struct snapshot_node node; /* `links` is counted, and `number` set, when the tree is written */
    struct snapshot_node_texts texts;
    /* Of a directory */
    struct image_inode *parent;
    struct list children;
    uint32_t depth;
    uint32_t emptied_in; /* the last layer in which all that earlier ones had put in it was removed */
};

struct image_name {
    struct map_node in_map;
    struct list sibling;
    struct image_inode *directory, *inode;
    uint32_t layer; /* the last that had an entry at it or below it */
    char text[];
};

static void *allocate(struct image_tree *tree, size_t size)
{
    void **slot = buffer_extend(&tree->allocations, sizeof(*slot));
    return slot ? *slot = memory_alloc(size) : NULL;
}

static struct image_inode *make_inode(struct image_tree *tree, mode_t mode)
{
    struct image_inode *inode = allocate(tree, sizeof(*inode));
    if (inode) {
        inode->node.mode = mode;
        list_init(&inode->children);
    }
    return inode;
}

int image_tree_init(struct image_tree *tree, struct snapshot_draft *draft, struct snapshot_writer *writer,
                    struct error *error)
{
    *tree = (struct image_tree){draft, writer, .allocations = BUFFER_INIT(GIB)};
    tree->root = make_inode(tree, S_IFDIR | 0755);
    if (!tree->root)
        return error_set(error, ENOMEM, "out of memory");
    tree->root->parent = tree->root;
    return 0;
}

void image_tree_free(struct image_tree *tree)
{
    buffer_for_each (block, &tree->allocations, void *)
        memory_free(*block);
    buffer_free(&tree->allocations);
    map_destroy(&tree->names);
}

static uint64_t hash_name(const struct image_inode *directory, struct reader text)
{
    return hash_bytes((uintptr_t)directory, text.data, text.size);
}

static struct image_name *find_name(const struct image_tree *tree, const struct image_inode *directory,
                                    struct reader text)
{
    map_for_each_match (name, &tree->names, hash_name(directory, text), struct image_name, in_map)
        if (name->directory == directory && !strncmp(name->text, (const char *)text.data, text.size) &&
            !name->text[text.size])
            return name;
    return NULL;
}

static void remove_name(struct image_tree *tree, struct image_name *name)
{
    map_remove(&tree->names, &name->in_map);
    list_remove(&name->sibling);
}

/* Takes the place of what has the name. `inode` is NULL after a failed allocation. */
static int set_name(struct image_tree *tree, struct image_inode *directory, struct reader text,
                    struct image_inode *inode)
{
    if (text.size > NAME_MAX || directory->depth >= MAX_DEPTH)
        return -ENAMETOOLONG;
    struct image_name *name = find_name(tree, directory, text);
    if (!inode)
        return -ENOMEM;
    if (!name) {
        if (!(name = allocate(tree, sizeof(*name) + text.size + 1)))
            return -ENOMEM;
        name->directory = directory;
        memcpy(name->text, text.data, text.size);
        map_insert(&tree->names, &name->in_map, hash_name(directory, text));
        list_append(&directory->children, &name->sibling);
    }
    name->inode = inode;
    name->layer = tree->layer;
    inode->parent = directory;
    inode->depth = directory->depth + 1;
    return 0;
}

struct walk {
    struct image_inode *at;
    bool makes; /* the directories that are missing */
    int symlinks;
};

static bool text_is(struct reader text, const char *word)
{
    return text.size == strlen(word) && !memcmp(text.data, word, text.size);
}

static int walk_path(struct image_tree *tree, struct walk *walk, struct reader path);

// NOLINTNEXTLINE(misc-no-recursion): see MAX_SYMLINKS
static int walk_name(struct image_tree *tree, struct walk *walk, struct reader text)
{
    if (text_is(text, ".."))
        walk->at = walk->at->parent;
    if (!text.size || text_is(text, ".") || text_is(text, ".."))
        return 0;
    struct image_name *name = find_name(tree, walk->at, text);
    if (!name) {
        struct image_inode *made = walk->makes ? make_inode(tree, S_IFDIR | 0755) : NULL;
        int err = walk->makes ? set_name(tree, walk->at, text, made) : -ENOENT;
        walk->at = made;
        return err;
    }
    if (S_ISLNK(name->inode->node.mode))
        return ++walk->symlinks > MAX_SYMLINKS ? -ELOOP : walk_path(tree, walk, name->inode->texts.target);
    if (!S_ISDIR(name->inode->node.mode))
        return -ENOTDIR;
    name->layer = walk->makes ? tree->layer : name->layer;
    walk->at = name->inode;
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
static int walk_path(struct image_tree *tree, struct walk *walk, struct reader path)
{
    if (path.size && *path.data == '/')
        walk->at = tree->root;
    int err = 0;
    while (!err && path.size) {
        const uint8_t *slash = memchr(path.data, '/', path.size);
        err = walk_name(tree, walk, reader_split(&path, slash ? (size_t)(slash - path.data) : path.size));
        reader_take(&path, !!slash);
    }
    return err;
}

/* Gives the directory that holds a clean path's last name, and that name. */
static int find_parent(struct image_tree *tree, const char *path, bool makes, struct image_inode **directory,
                       struct reader *last)
{
    const char *name = basename(path);
    struct walk walk = {tree->root, .makes = makes};
    int err = walk_path(tree, &walk, READER_INIT(path, (size_t)(name - path)));
    *directory = walk.at;
    *last = READER_INIT(name, strlen(name));
    return err;
}

static void remove_earlier(struct image_tree *tree, struct image_name *name);

// NOLINTNEXTLINE(misc-no-recursion): see MAX_DEPTH
static void empty_directory(struct image_tree *tree, struct image_inode *directory)
{
    if (directory->emptied_in == tree->layer)
        return;
    directory->emptied_in = tree->layer;
    list_for_each_safe (child, &directory->children, struct image_name, sibling)
        remove_earlier(tree, child);
}

/* A layer's removals leave alone what that layer itself has put there. */
// NOLINTNEXTLINE(misc-no-recursion)
static void remove_earlier(struct image_tree *tree, struct image_name *name)
{
    if (name->layer == tree->layer)
        empty_directory(tree, name->inode);
    else
        remove_name(tree, name);
}

static void apply_removal(struct image_tree *tree, const struct layer_entry *entry)
{
    struct image_inode *directory;
    struct reader last;
    if (find_parent(tree, entry->path, false, &directory, &last))
        return;
    struct image_name *name = find_name(tree, directory, last);
    if (entry->kind == LAYER_OPAQUE && (name || !last.size))
        empty_directory(tree, name ? name->inode : tree->root);
    else if (name)
        remove_earlier(tree, name);
}

static int keep_text(struct image_tree *tree, const void *bytes, size_t size, struct reader *out)
{
    void *copy = size ? allocate(tree, size) : NULL;
    if (size && !copy)
        return -ENOMEM;
    *out = READER_INIT(copy ? memcpy(copy, bytes, size) : NULL, size);
    return 0;
}

static int set_attributes(struct image_tree *tree, struct image_inode *inode, struct layer_reader *reader,
                          const struct layer_entry *entry)
{
    struct snapshot_node *node = &inode->node;
    uint64_t uid = (uint64_t)archive_entry_uid(reader->header),
             gid = (uint64_t)archive_entry_gid(reader->header);
    if (MAX(uid, gid) >= UINT32_MAX)
        return -EOVERFLOW;
    node->uid = (uint32_t)uid;
    node->gid = (uint32_t)gid;
    node->mode = (node->mode & S_IFMT) | (S_ISLNK(node->mode) ? ACCESSPERMS : entry->mode);
    node->accessed = node->modified = node->changed = node->born = entry->modified;

    AUTO_BUFFER struct buffer xattrs = BUFFER_INIT(MAX_XATTR_BYTES);
    for (struct layer_xattr xattr = {0}; layer_reader_next_xattr(reader, &xattr);) {
        if (!unpack_keeps_attribute(xattr.name, true) && !acl_is_attribute(xattr.name))
            continue;
        xattrs.failed |= strlen(xattr.name) > XATTR_NAME_MAX || xattr.size > XATTR_SIZE_MAX;
        snapshot_append_xattr(&xattrs, (struct snapshot_xattr){xattr.name, xattr.value, xattr.size});
    }
    return xattrs.failed ? -E2BIG : keep_text(tree, xattrs.data, xattrs.size, &inode->texts.xattrs);
}

static int add_hard_link(struct image_tree *tree, struct image_inode *directory, struct reader last,
                         const char *target)
{
    struct image_inode *source;
    struct reader text;
    int err = find_parent(tree, target, false, &source, &text);
    const struct image_name *name = err ? NULL : find_name(tree, source, text);
    if (!name)
        return err ?: -ENOENT;
    return S_ISDIR(name->inode->node.mode) ? -EPERM : set_name(tree, directory, last, name->inode);
}

/* `file` has the bytes of a regular one. */
static int add_entry(struct image_tree *tree, struct layer_reader *reader, const struct layer_entry *entry,
                     const struct snapshot_file *file)
{
    static const mode_t types[] = {[LAYER_FILE] = S_IFREG,
                                   [LAYER_DIRECTORY] = S_IFDIR,
                                   [LAYER_SYMLINK] = S_IFLNK,
                                   [LAYER_FIFO] = S_IFIFO};
    if (!*entry->path)
        return set_attributes(tree, tree->root, reader, entry);
    struct image_inode *directory;
    struct reader last;
    int err = find_parent(tree, entry->path, true, &directory, &last);
    if (err || entry->kind == LAYER_HARD_LINK)
        return err ?: add_hard_link(tree, directory, last, entry->target);
    if (entry->kind == LAYER_SYMLINK && !*entry->target)
        return -ENOENT;

    const struct image_name *old = find_name(tree, directory, last);
    bool merges = old && entry->kind == LAYER_DIRECTORY && S_ISDIR(old->inode->node.mode);
    struct image_inode *inode = merges ? old->inode : make_inode(tree, types[entry->kind]);
    if ((err = set_name(tree, directory, last, inode)))
        return err;
    inode->node.contents = file->contents;
    inode->node.size = file->size;
    inode->node.blocks = file->blocks;
    if (entry->kind == LAYER_SYMLINK)
        err = keep_text(tree, entry->target, strlen(entry->target), &inode->texts.target);
    return err ?: set_attributes(tree, inode, reader, entry);
}

static int apply_entry(struct image_tree *tree, struct layer_reader *reader, const struct layer_entry *entry,
                       struct error *error)
{
    struct snapshot_file file = {0};
    int err = 0;
    if (entry->kind == LAYER_FILE && contents_store(tree->draft, tree->writer, reader, entry, &file, error))
        return -error->code;
    if (entry->kind == LAYER_REMOVAL || entry->kind == LAYER_OPAQUE)
        apply_removal(tree, entry);
    else if (entry->kind != LAYER_DEVICE)
        err = add_entry(tree, reader, entry, &file);
    if (err == -EOVERFLOW)
        return error_set(error, EINVAL, "the owner of %s is out of range", TEXT_SHOW(entry->path));
    if (err == -E2BIG)
        return error_set(error, E2BIG, "the extended attributes of %s are too large", TEXT_SHOW(entry->path));
    if (err == -ENOMEM)
        return contents_fail(ENOMEM, error);
    return err ? error_system(error, -err, "%s", TEXT_SHOW(entry->path)) : 0;
}

int image_tree_add_layer(struct layer_reader *reader, void *context, struct error *error)
{
    struct image_tree *tree = context;
    struct layer_entry entry;
    int result;
    tree->layer++;
    while ((result = layer_reader_next(reader, &entry, error)) > 0)
        if (apply_entry(tree, reader, &entry, error))
            return -error->code;
    return result;
}

// NOLINTNEXTLINE(misc-no-recursion): see MAX_DEPTH
static void count_links(struct image_inode *directory)
{
    directory->node.links = 2;
    directory->node.size = SNAPSHOT_PAGE_BYTES;
    list_for_each (child, &directory->children, struct image_name, sibling) {
        bool is_directory = S_ISDIR(child->inode->node.mode);
        (is_directory ? directory : child->inode)->node.links++;
        if (is_directory)
            count_links(child->inode);
    }
}

/* Returns the inode's number. */
// NOLINTNEXTLINE(misc-no-recursion): see MAX_DEPTH
static int write_inode(struct image_tree *tree, struct image_inode *inode)
{
    if (inode->node.number)
        return (int)inode->node.number;
    int number =
        snapshot_draft_reserve(tree->draft, sizeof(inode->node) + NAME_MAX + inode->texts.xattrs.size)
            ?: snapshot_writer_add_node(tree->writer, &inode->node, &inode->texts);
    if (number < 0)
        return number;
    inode->node.number = (uint32_t)number;
    list_for_each (child, &inode->children, struct image_name, sibling) {
        int result = write_inode(tree, child->inode);
        if (result > 0)
            result =
                snapshot_writer_add_entry(tree->writer, (uint32_t)number, child->text, (uint32_t)result, 0);
        if (result < 0)
            return result;
    }
    return number;
}

int image_tree_write(struct image_tree *tree, struct error *error)
{
    count_links(tree->root);
    int root = write_inode(tree, tree->root);
    int err = root < 0 ? root : snapshot_writer_add_tree(tree->writer, "/", (uint32_t)root, 0);
    return err ? contents_fail(-err, error) : 0;
}
