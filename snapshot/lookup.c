#include "snapshot/lookup.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"

#define MAX_SYMLINKS 40

/* Gives the root of the innermost tree around `path`, and the length of its place. */
static int find_tree(struct snapshot_reader *reader, const char *path, struct snapshot_node *root,
                     size_t *used)
{
    AUTO_BUFFER struct buffer place = BUFFER_INIT(PATH_MAX);
    uint32_t found = 0;
    *used = 0;
    for (uint32_t i = 0; i < snapshot_reader_header(reader)->tree_count; i++) {
        struct snapshot_tree tree;
        int err = snapshot_read_tree(reader, i, &tree) ?: snapshot_read_span(reader, tree.place, &place);
        if (err)
            return err;
        const char *rest = *place.data == '/' ? path_within(path, place.data) : NULL;
        if (rest && (size_t)(rest - path) >= *used) {
            *used = (size_t)(rest - path);
            found = tree.root;
        }
    }
    return found ? snapshot_read_node(reader, found, root) : -ENOENT;
}

/* Walks a normal path up to its end or a symlink, and gives the length of the part that it has walked. */
static int walk(struct snapshot_reader *reader, const char *path, struct snapshot_node *node, size_t *used)
{
    int err = find_tree(reader, path, node, used);
    while (!err && path[*used] && !S_ISLNK(node->mode)) {
        struct snapshot_name name;
        char text[PATH_MAX];
        size_t length = strcspn(path + *used + 1, "/");
        snprintf(text, sizeof(text), "%.*s", (int)length, path + *used + 1);
        *used += 1 + length;
        err = snapshot_find_name(reader, snapshot_directory_of(node), text, &name);
        if (!err)
            err = name.child ? snapshot_read_child(reader, &name, node) : -ENOENT;
    }
    return err;
}

static int append(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct buffer *text = context;
    buffer_append(text, bytes, size);
    return text->failed ? -EFBIG : 0;
}

int snapshot_read_path(struct snapshot_reader *reader, const char *path, struct buffer *text)
{
    AUTO_BUFFER struct buffer target = BUFFER_INIT(PATH_MAX);
    char present[PATH_MAX], next[PATH_MAX];
    snprintf(present, sizeof(present), "%s", path);
    for (int symlinks = 0; symlinks <= MAX_SYMLINKS; symlinks++) {
        struct snapshot_node node;
        size_t used;
        path_normalize(present);
        int err = walk(reader, present, &node, &used) ?: snapshot_read_span(reader, node.target, &target);
        if (err)
            return err;
        if (!S_ISLNK(node.mode))
            return S_ISREG(node.mode) && node.contents.storage != SNAPSHOT_BELOW
                       ? snapshot_read_contents(reader, &node, append, text)
                       : -ENOENT;
        if (snprintf(next, sizeof(next), "%.*s/../%s%s", *target.data == '/' ? 0 : (int)used, present,
                     target.data, present + used) >= (int)sizeof(next))
            break;
        memcpy(present, next, sizeof(present));
    }
    return -ENOENT;
}
