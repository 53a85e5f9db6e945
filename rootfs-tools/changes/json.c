/* The list for a program: one object, with a line for each change. Paths are escaped as in the audit log. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "rootfs-tools/changes/holds.h"
#include "rootfs-tools/changes/show.h"

static void add_text(struct buffer *line, const char *key, const char *text)
{
    if (!text)
        return;
    buffer_printf(line, ",\"%s\":", key);
    text_append_json(line, text, strlen(text));
}

static void add_path(struct buffer *line, const char *key, const struct node *node)
{
    AUTO_BUFFER struct buffer path = PATH_BUFFER;
    node_append_sandbox_path(&path, node);
    add_text(line, key, buffer_text(&path));
}

static const char *change_of(const struct node *node)
{
    if (!node->entry)
        return node->lost ? "lost" : node->unseen ? "unseen" : node_is_removal(node) ? "deleted" : "none";
    if (!node_is_change(node))
        return "none";
    return node->unchecked ? "written" : node->was.mode || node->raced ? "changed" : "new";
}

static void add_result(struct buffer *line, const struct node *node)
{
    const struct entry *entry = node->group ? node->group->entry : node->entry;
    const struct changes_origin *result = node_result(node);
    add_text(line, "type", show_type(result->mode));
    buffer_printf(line, ",\"mode\":\"%o\",\"uid\":%u,\"gid\":%u", entry->state.mode & ALLPERMS, result->uid,
                  result->gid);
    if (S_ISREG(result->mode))
        buffer_printf(line, ",\"size\":%" PRIu64, result->size);
    if (S_ISLNK(result->mode))
        add_text(line, "target", entry->target);
    if (node->entry->kind == LAYER_HARD_LINK && !node->borrowed) {
        AUTO_BUFFER struct buffer path = PATH_BUFFER;
        buffer_printf(&path, "/%s", node->entry->target);
        add_text(line, "link", buffer_text(&path));
    }
}

static void print_change(const struct node *node, const char *separator)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(16 * MIB);
    buffer_printf(&line, "%s\n{\"change\":\"%s\"", separator, change_of(node));
    add_path(&line, "path", node);
    if (node->entry)
        add_result(&line, node);
    else if (node->was.mode)
        add_text(&line, "type", show_type(node->was.mode));
    if (node->moved_from)
        add_path(&line, "from", node->moved_from);
    if (node->emptied)
        buffer_printf(&line, ",\"emptied\":true");
    add_text(&line, "lost", node->lost);
    add_text(&line, "held", node->hold ? hold_reason(node) : NULL);
    add_text(&line, "conflict", node->conflict);
    printf("%s}", buffer_text(&line));
}

void show_json(const struct changeset *set, bool applied)
{
    printf("{\"version\":%d,\"applied\":%s,\"conflicts\":%zu,\"changes\":[", set->layer.version,
           applied ? "true" : "false", set->conflicts);
    const char *separator = "";
    changeset_for_each(node, set)
    {
        if (show_includes(node) || node->conflict) {
            print_change(node, separator);
            separator = ",";
        }
    }
    printf("\n]}\n");
}
