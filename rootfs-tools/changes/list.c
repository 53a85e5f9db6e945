/*
 * The list for a person. It leads with what is held back, and then has what was changed, deleted and made. A
 * large tree takes one line at the end. A change to a file that was there before is never folded away, unless
 * it lies in a directory that tools generate.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "rootfs-tools/changes/holds.h"
#include "rootfs-tools/changes/show.h"

/* Of a new or removed tree, and of the new or removed names in one directory. */
#define MAX_LINES 20

enum section {
    SECTION_HELD,
    SECTION_CHANGED,
    SECTION_DELETED,
    SECTION_NEW,
    SECTION_FOLDED,
    SECTION_COUNT
};

struct lister {
    struct changeset *set;
    bool folds;
    const char *heading; /* until it has been printed */
    bool any_printed;
};

bool show_includes(const struct node *node)
{
    return !hold_is_chosen(node->hold) &&
           (node_is_change(node) || node->lost || (node->unchecked && node->emptied));
}

const char *show_type(mode_t mode)
{
    static const char *const words[16] = {
        [S_IFDIR >> 12] = "folder", [S_IFLNK >> 12] = "symlink", [S_IFIFO >> 12] = "fifo",
        [S_IFCHR >> 12] = "device", [S_IFBLK >> 12] = "device",  [S_IFSOCK >> 12] = "socket",
    };
    return words[(mode & S_IFMT) >> 12] ?: "file";
}

static bool is_generated(const struct node *node)
{
    static const char *const names[] = {".cache",       ".git",          ".gradle",       ".mypy_cache",
                                        ".next",        ".npm",          ".pytest_cache", ".ruff_cache",
                                        ".tox",         ".venv",         "__pycache__",   "dist-packages",
                                        "node_modules", "site-packages", "venv"};
    for (size_t i = 0; node->path && i < ARRAY_SIZE(names); i++)
        if (!strcmp(node->name, names[i]))
            return true;
    return false;
}

static enum section section_of(const struct node *node)
{
    if (node->hold || node->lost)
        return SECTION_HELD;
    if (node_is_removal(node))
        return SECTION_DELETED;
    return node->was.mode || node->raced || node->unchecked ? SECTION_CHANGED : SECTION_NEW;
}

/* `shown_below` counts the lines that a directory would take with its generated trees folded. */
static void fold(struct node *root)
{
    tree_for_each_upward(node, root)
    {
        bool is_whole = node_is_removal(node) || (node->entry && !node->was.mode && !node->unchecked);
        node->folded =
            node->parent && !node->is_top &&
            (is_generated(node) ? node->changes_below > 1 : is_whole && node->shown_below > MAX_LINES);
        if (!node->parent)
            continue;
        bool counts = show_includes(node) && section_of(node) != SECTION_HELD;
        node->parent->changes_below += node->changes_below + counts;
        node->parent->shown_below += is_generated(node) && node->folded ? 1 : node->shown_below + counts;
    }
}

static void append_path(struct buffer *line, const struct node *node)
{
    AUTO_BUFFER struct buffer path = PATH_BUFFER;
    node_append_sandbox_path(&path, node);
    text_append(line, path.data, path.size);
}

static void print_line(struct lister *lister, const struct buffer *line)
{
    if (lister->heading)
        printf("%s%s:\n", lister->any_printed ? "\n" : "", lister->heading);
    lister->heading = NULL;
    lister->any_printed = true;
    puts(buffer_text(line));
}

static void append_columns(struct buffer *line, const char *word, const char *mode, const char *size,
                           const struct node *node)
{
    buffer_printf(line, "%-7s %4s %10s  ", word, mode, size);
    append_path(line, node);
}

static void append_entry(struct buffer *line, const struct node *node)
{
    const struct changes_origin *result = node_result(node);
    const struct link_group *group = node->group;
    bool is_link = node->entry->kind == LAYER_HARD_LINK && !node->borrowed;
    char mode[8] = "", size[24] = "";
    if (!S_ISLNK(result->mode))
        snprintf(mode, sizeof(mode), "%o", (group ? group->entry : node->entry)->state.mode & ALLPERMS);
    if (S_ISREG(result->mode) && !is_link)
        snprintf(size, sizeof(size), "%" PRIu64, result->size);
    append_columns(line, is_link ? "link" : show_type(result->mode), mode, size, node);
    if (is_link || S_ISLNK(result->mode)) {
        buffer_printf(line, is_link ? " = /" : " -> ");
        text_append(line, node->entry->target, strlen(node->entry->target));
    }
}

static void print_node(struct lister *lister, const struct node *node)
{
    AUTO_BUFFER struct buffer line = PATH_BUFFER;
    if (node->entry)
        append_entry(&line, node);
    else
        append_columns(&line, node->lost ? "lost" : node->removed ? "deleted" : "folder", "", "", node);
    if (node->moved_from) {
        buffer_printf(&line, "  (moved from ");
        append_path(&line, node->moved_from);
        buffer_printf(&line, ")");
    }
    if (node->lost)
        buffer_printf(&line, "  (the layer lacks %s)", TEXT_SHOW(node->lost));
    else if (node->hold)
        buffer_printf(&line, "  (%s)", hold_reason(node));
    if (node->unchecked && node->emptied) {
        buffer_printf(&line, "\n");
        append_columns(&line, "emptied", "", "", node);
    }
    print_line(lister, &line);
}

static void print_folded(struct lister *lister, const struct node *node)
{
    AUTO_BUFFER struct buffer line = PATH_BUFFER;
    append_columns(&line, node_is_removal(node) ? "deleted" : "folder", "", "", node);
    buffer_printf(&line, "  (%zu changes in it", node->changes_below);
    if (node->moved_from) {
        buffer_printf(&line, ", moved from ");
        append_path(&line, node->moved_from);
    }
    buffer_printf(&line, ")");
    print_line(lister, &line);
}

static void print_children(struct lister *lister, const struct node *directory, enum section section)
{
    bool is_capped = lister->folds && (section == SECTION_NEW || section == SECTION_DELETED);
    size_t count = 0;
    tree_for_each_child(node, directory)
    {
        bool folded = node->folded && section != SECTION_HELD;
        if (folded && section == SECTION_FOLDED)
            print_folded(lister, node);
        if (!folded && show_includes(node) && section_of(node) == section &&
            (++count <= MAX_LINES || !is_capped))
            print_node(lister, node);
    }
    if (!is_capped || count <= MAX_LINES)
        return;
    AUTO_BUFFER struct buffer line = PATH_BUFFER;
    append_columns(&line, "...", "", "", directory);
    buffer_printf(&line, "  (%zu more in it; --all lists them)", count - MAX_LINES);
    print_line(lister, &line);
}

static void print_section(struct lister *lister, struct node *root, enum section section)
{
    if (show_includes(root) && section_of(root) == section)
        print_node(lister, root);
    for (struct node *node = root; node;) {
        bool skipped = node->folded && section != SECTION_HELD;
        if (!skipped)
            print_children(lister, node, section);
        node = skipped ? tree_next_beside(node, root) : tree_next(node, root);
    }
}

void show_list(struct changeset *set)
{
    const char *headings[] = {"Held back", set->layer.version < 2 ? "Written" : "Changed", "Deleted", "New",
                              "Folded (--all lists them)"};
    struct lister lister = {set, .folds = !set->options->all && !set->options->only.size};
    if (lister.folds) {
        fold(set->tree.root);
        fold(set->tree.unplaced);
    }
    for (enum section section = 0; section < SECTION_COUNT; section++) {
        lister.heading = headings[section];
        print_section(&lister, set->tree.root, section);
        print_section(&lister, set->tree.unplaced, section);
    }
}
