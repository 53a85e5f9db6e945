/*
 * A unified diff with git's headers. The layer has no old contents, so those are the host's, and a line that
 * starts with "#" says where they are not what the job saw.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"
#include "rootfs-tools/changes/holds.h"
#include "rootfs-tools/changes/host.h"
#include "rootfs-tools/changes/outcome.h"
#include "rootfs-tools/changes/program.h"
#include "rootfs-tools/changes/show.h"

#define MAX_FILE_BYTES (16 * MIB)

struct differ {
    struct changeset *set;
    bool to_terminal;
    size_t escaped_lines;
};

/* One version of a file. `state` is NULL for none. */
struct side {
    const struct changes_origin *state;
    struct buffer label, text;
    int fd; /* of a regular file, or why it cannot be shown */
};

static void close_side(struct side *side)
{
    buffer_free(&side->label);
    buffer_free(&side->text);
    fd_close(&side->fd);
}

/* In git's quotes where it needs any, which `patch` reads too. */
static void append_label(struct buffer *out, const struct changeset *set, const struct node *node,
                         const char *prefix)
{
    AUTO_BUFFER struct buffer path = PATH_BUFFER;
    AUTO_BUFFER struct buffer shown = PATH_BUFFER;
    if (node_is_within(node, set->top)) {
        buffer_append(&path, "/", 1);
        node_append_path(&path, node, set->top);
    } else {
        node_append_sandbox_path(&path, node);
    }
    text_append(&shown, path.data, path.size);
    if (shown.size == path.size && !strpbrk(path.data, "\" ")) {
        buffer_printf(out, "%s%s", prefix, path.data);
        return;
    }
    buffer_printf(out, "\"%s", prefix);
    for (const unsigned char *at = (void *)path.data; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            buffer_printf(out, "\\%03o", *at);
        else
            buffer_append(out, at, 1);
    }
    buffer_printf(out, "\"");
}

/* A pipe can end at a terminal too, so these are escaped everywhere: C0 but for layout, DEL, and C1. */
static bool has_controls(const unsigned char *line, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        bool is_layout = line[i] == '\t' || line[i] == '\f';
        if ((line[i] < ' ' && !is_layout) || line[i] == 0x7f ||
            (line[i] == 0xc2 && i + 1 < size && line[i + 1] >= 0x80 && line[i + 1] < 0xa0))
            return true;
    }
    return false;
}

static void print_line(struct differ *differ, const char *line, size_t size)
{
    bool has_return = size && line[size - 1] == '\r';
    size -= has_return;
    if (!differ->to_terminal && !has_controls((const void *)line, size)) {
        fwrite(line, 1, size, stdout);
    } else {
        AUTO_BUFFER struct buffer text = BUFFER_INIT(2 * TEXT_MAX_GROWTH * MAX_FILE_BYTES);
        for (const char *tab; (tab = memchr(line, '\t', size));
             size -= (size_t)(tab + 1 - line), line = tab + 1) {
            text_append_again(&text, line, (size_t)(tab - line));
            buffer_append(&text, "\t", 1);
        }
        text_append_again(&text, line, size);
        fputs(buffer_text(&text), stdout);
        differ->escaped_lines += !differ->to_terminal;
    }
    fputs(has_return ? "\r\n" : "\n", stdout);
}

static void print_lines(struct differ *differ, const char *prefix, const char *text)
{
    for (size_t length; *text; text += length + !!text[length]) {
        length = strcspn(text, "\n");
        fputs(prefix, stdout);
        print_line(differ, text, length);
        if (!text[length])
            puts("\\ No newline at end of file");
    }
}

static void print_range(char sign, const struct buffer *text)
{
    size_t lines = 0;
    for (size_t i = 0; i < text->size; i++)
        lines += text->data[i] == '\n' || i + 1 == text->size;
    printf(lines == 1 ? " %c%d" : " %c%d,%zu", sign, lines > 0, lines);
}

static int print_hunks(struct differ *differ, struct side *old, struct side *new, struct error *error)
{
    if (old->fd < 0 || new->fd < 0) {
        printf("@@");
        print_range('-', &old->text);
        print_range('+', &new->text);
        printf(" @@\n");
        print_lines(differ, "-", buffer_text(&old->text));
        print_lines(differ, "+", buffer_text(&new->text));
        return 0;
    }
    AUTO_BUFFER struct buffer out = BUFFER_INIT(8 * MAX_FILE_BYTES);
    char *argv[] = {"diff", "--text", "--unified", "--label=old", "--label=new", "-", "/dev/fd/3", NULL};
    lseek(old->fd, 0, SEEK_SET);
    int status = program_run(argv, old->fd, new->fd, &out);
    if (status < 0 || status > 1)
        return error_system(error, status < 0 ? -status : EIO,
                            "--diff: cannot run diff, of the package diffutils");
    print_lines(differ, "", strstr(buffer_text(&out), "@@") ?: "");
    return 0;
}

static const char *label_of(const struct side *side)
{
    return side->state ? side->label.data : "/dev/null";
}

static bool is_binary(const struct side *side)
{
    return strlen(buffer_text(&side->text)) != side->text.size;
}

static unsigned git_mode(const struct changes_origin *state)
{
    return S_ISLNK(state->mode) ? S_IFLNK : state->mode;
}

static int print_sides(struct differ *differ, struct side *old, struct side *new, struct error *error)
{
    bool same = old->state && new->state &&same_contents(old->state, new->state);
    if (same && old->state->mode == new->state->mode)
        return 0;
    printf("diff --git %s %s\n", old->label.data, new->label.data);
    if (!old->state || !new->state)
        printf("%s file mode %o\n", old->state ? "deleted" : "new", git_mode(old->state ?: new->state));
    else if (old->state->mode != new->state->mode)
        printf("old mode %o\nnew mode %o\n", git_mode(old->state), git_mode(new->state));
    int err = MIN(old->fd, new->fd);
    if (same)
        return 0;
    if (err < -1)
        printf("Files %s and %s differ, and are not shown: %s\n", label_of(old), label_of(new),
               strerror(-err));
    else if (is_binary(old) || is_binary(new))
        printf("Binary files %s and %s differ\n", label_of(old), label_of(new));
    if (err < -1 || is_binary(old) || is_binary(new) || (!old->text.size && !new->text.size))
        return 0;
    printf("--- %s\n+++ %s\n", label_of(old), label_of(new));
    return print_hunks(differ, old, new, error);
}

static bool has_text(const struct changes_origin *state)
{
    return state && (S_ISREG(state->mode) || S_ISLNK(state->mode));
}

static void read_side(struct side *side, int fd)
{
    int err = fd < 0 ? fd : buffer_read_fd(&side->text, fd);
    side->fd = fd;
    if (err) {
        fd_close(&side->fd);
        side->fd = err == -EPERM ? -EACCES : err;
    }
}

/* Outside the --cow directories, `do` shows the host's own files at their own paths. */
static struct node *find_old(struct changeset *set, struct node *node)
{
    if (!node->was.mode || !node->path || host_probe(node)->state.mode ||
        node_is_within(node, set->tree.root))
        return node;
    struct node *twin = tree_descend(&set->tree, set->tree.root, node->path);
    return host_matches(twin, &node->was) ? twin : node;
}

static void print_note(const struct node *node, struct node *old, const char *label)
{
    const struct changes_origin *host = &host_probe(old)->state, *result = node_result(node);
    if (node->hold)
        printf("# %s is held back: %s\n", label, hold_reason(node));
    if (node->unchecked || (node->was.mode ? host_matches(old, &node->was) : !host->mode && !node->raced))
        return;
    if (result ? host_matches(old, result) : !host->mode)
        printf("# %s is %s on the host already\n", label, result ? "as the job left it" : "deleted");
    else
        printf("# %s is not on the host as the job saw it; this compares with what is there now\n", label);
}

/* As git does, it shows a change of type as a removal and an addition. */
static int print_file(struct differ *differ, struct node *node, struct error *error)
{
    struct changeset *set = differ->set;
    struct node *host = find_old(set, node);
    CLEANUP(close_side) struct side old = {NULL, PATH_BUFFER, BUFFER_INIT(2 * MAX_FILE_BYTES), -1};
    CLEANUP(close_side) struct side new = old;
    append_label(&old.label, set, node, "a");
    append_label(&new.label, set, node, "b");
    if (!node_is_within(node, set->top))
        printf("# %s is a path from the sandbox's /, outside the --cow folders\n", new.label.data);
    print_note(node, host, new.label.data);
    char target[PATH_MAX];
    if (has_text(&host_probe(host)->state)) {
        old.state = &host_hash(host)->state;
        if (S_ISREG(old.state->mode))
            read_side(&old, outcome_open_hosts(host, MAX_FILE_BYTES));
        else if (!host_read_link(host, target))
            buffer_printf(&old.text, "%s", target);
    }
    if (has_text(node_result(node))) {
        new.state = node_result(node);
        if (S_ISREG(new.state->mode))
            read_side(&new, outcome_open_jobs(set, node, MAX_FILE_BYTES));
        else
            buffer_printf(&new.text, "%s", node->group->entry->target);
    } else if (node->group) {
        printf("# %s is a %s\n", new.label.data, show_type(node->group->state.mode));
    }
    if (!old.state || !new.state || S_ISREG(old.state->mode) == S_ISREG(new.state->mode))
        return old.state || new.state ? print_sides(differ, &old, &new, error) : 0;
    return print_sides(differ, &old, &(struct side){.label = new.label, .fd = -1}, error)
               ?: print_sides(differ, &(struct side){.label = old.label, .fd = -1}, &new, error);
}

int show_diff(struct changeset *set, struct error *error)
{
    struct differ differ = {set, .to_terminal = isatty(STDOUT_FILENO)};
    changeset_for_each(node, set)
    {
        bool was_file = node->unchecked || node->raced || (node->was.mode && !S_ISDIR(node->was.mode));
        if (show_includes(node) && node_is_change(node) && (node->group || was_file) &&
            print_file(&differ, node, error))
            return -error->code;
    }
    if (differ.escaped_lines)
        log_warning(
            "--diff shows the control characters of %zu line%s as escapes, so it is not exact as a patch",
            differ.escaped_lines, differ.escaped_lines == 1 ? "" : "s");
    return 0;
}
