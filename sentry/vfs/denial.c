#include "sentry/vfs/denial.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "policy/path_glob.h"

struct denial {
    struct list link;
    struct path_glob glob;
    enum audit_rule kind;
    const char *rule;
};

/* In `fs`, what is at or under `here` is also at or under `there`. For the root these are empty. */
struct alias {
    struct list link;
    const struct filesystem *fs;
    struct buffer here, there;
};

struct denial_filter {
    const struct filesystem *fs;
    char directory[];
};

size_t denial_count;
static bool any_hidden, ignores_case;
static struct list denials = LIST_INIT(denials), aliases = LIST_INIT(aliases);

int denial_add(enum audit_rule kind, const char *pattern, const char *rule, struct error *error)
{
    struct denial *denial = memory_alloc(sizeof(*denial));
    if (!denial)
        return error_set(error, ENOMEM, "out of memory");
    denial->kind = kind;
    denial->rule = rule;
    any_hidden |= kind == AUDIT_HIDE;
    list_append(&denials, &denial->link);
    denial_count++;
    int err = path_glob_compile(&denial->glob, pattern, error);
    denial->glob.ignores_case = ignores_case;
    return err;
}

void denial_ignore_case(void)
{
    ignores_case = true;
}

void denial_suspend(bool suspended)
{
    denial_count = 0;
    list_for_each (denial, &denials, struct denial, link)
        denial_count += !suspended;
}

static void spell(struct place place, struct buffer *out)
{
    *out = BUFFER_INIT(PLACE_MAX_BYTES);
    path_append(place.path, out);
    if (*place.name)
        buffer_printf(out, "/%s", place.name);
}

static int add_alias(struct place here, struct place there)
{
    struct alias *alias = memory_alloc(sizeof(*alias));
    if (!alias)
        return -ENOMEM;
    alias->fs = here.path->dentry->inode->fs;
    spell(here, &alias->here);
    spell(there, &alias->there);
    list_append(&aliases, &alias->link);
    return alias->here.failed || alias->there.failed ? -ENOMEM : 0;
}

int denial_add_overlap(const struct path *outer, const char *between, const struct path *inner)
{
    const struct place in_outer = {outer, between}, in_inner = {inner, ""};
    int err = add_alias(in_outer, in_inner);
    return err ? err : add_alias(in_inner, in_outer);
}

static bool is_at_or_under(const struct buffer *path, const struct buffer *directory)
{
    const char *text = buffer_text(path);
    return !strncmp(text, buffer_text(directory), directory->size) && strchr("/", text[directory->size]);
}

/* A place, as text. */
struct spelling {
    const struct filesystem *fs;
    struct buffer text;
};

static void spelling_set(struct spelling *spelling, struct place place)
{
    spelling->fs = place.path->dentry->inode->fs;
    spelling->text.limit = PLACE_MAX_BYTES;
    place_format(place, &spelling->text);
}

/*
 * How far the rule matches, over all of the place's names. A name that is too long to format counts as
 * denied.
 */
static path_glob_progress progress_of(const struct denial *denial, const struct spelling *place)
{
    static struct buffer other = {.limit = 2 * PLACE_MAX_BYTES};
    if (place->text.failed)
        return PATH_GLOB_MATCHED;
    path_glob_progress progress = path_glob_follow(&denial->glob, place->text.data);
    list_for_each (alias, &aliases, struct alias, link) {
        if (alias->fs != place->fs || !is_at_or_under(&place->text, &alias->here))
            continue;
        buffer_truncate(&other, 0);
        buffer_append(&other, alias->there.data, alias->there.size);
        buffer_append(&other, place->text.data + alias->here.size, place->text.size - alias->here.size);
        progress |= other.failed ? PATH_GLOB_MATCHED : path_glob_follow(&denial->glob, other.data);
    }
    return progress;
}

static bool refuse(const struct caller *caller, enum audit_action action, const struct spelling *place,
                   const struct denial *denial)
{
    vfs_callbacks->audit(caller, (struct audit_record){AUDIT_REFUSAL, action, denial->kind,
                                                       .subject = place->text.data, .detail = denial->rule,
                                                       .truncated = place->text.failed});
    return true;
}

static const struct denial *find_of_kind(enum audit_rule kind, const struct spelling *place)
{
    list_for_each (denial, &denials, struct denial, link)
        if (denial->kind == kind && progress_of(denial, place) == PATH_GLOB_MATCHED)
            return denial;
    return NULL;
}

/* Returns a rule that covers `place`, or NULL. `spelling` is left with the place's name. */
static const struct denial *find_denial(struct place place, struct spelling *spelling)
{
    if (!denial_is_active() || place.path->mount == mount_internal())
        return NULL;
    spelling_set(spelling, place);
    return find_of_kind(AUDIT_HIDE, spelling) ?: find_of_kind(AUDIT_DENY_PATH, spelling);
}

bool denial_covers(struct place place)
{
    static struct spelling spelling;
    return find_denial(place, &spelling);
}

/* Returns false at the real root. */
static bool move_up(struct path *path)
{
    const struct path before = *path;
    path_up(path, &(struct path){0});
    return !path_equal(path, &before);
}

/* The rule that covers the outermost covered directory above `place`, or NULL. */
static const struct denial *find_above(struct place place)
{
    static struct spelling spelling;
    const struct denial *outermost = NULL;
    AUTO_PATH struct path above = path_get(place.path);
    for (bool more = place.name || move_up(&above); more; more = move_up(&above)) {
        const struct denial *denial = find_denial((struct place){&above, NULL}, &spelling);
        if (!denial)
            break;
        outermost = denial;
    }
    return outermost;
}

int denial_check(const struct caller *caller, struct place place, unsigned walk_flags)
{
    static struct spelling spelling;
    const struct denial *own = find_denial(place, &spelling);
    if (!own)
        return 0;
    const struct denial *above = find_above(place), *denial = above ?: own;
    /* To create a hidden name would replace the file, or tell that there is one. */
    if (denial->kind == AUDIT_HIDE && (above || !(walk_flags & WALK_CREATES)))
        return -ENOENT;
    if (!above && walk_flags & WALK_ATTRIBUTES)
        return 0;
    refuse(caller, walk_flags >> WALK_PURPOSE_SHIFT ?: AUDIT_LOCATE, &spelling, denial);
    return -EACCES;
}

int denial_filter_create(const struct path *directory, struct denial_filter **out)
{
    *out = NULL;
    if (!any_hidden)
        return 0;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PLACE_MAX_BYTES);
    path_append(directory, &text);
    if (text.failed || !(*out = memory_alloc(sizeof(**out) + text.size + 1)))
        return -ENOMEM;
    (*out)->fs = directory->dentry->inode->fs;
    memcpy((*out)->directory, buffer_text(&text), text.size);
    return 0;
}

bool denial_filter_hides(const struct denial_filter *filter, const char *name)
{
    static struct spelling entry = {.text.limit = PLACE_MAX_BYTES};
    if (!filter || !name || !strcmp(name, ".") || !strcmp(name, ".."))
        return false;
    entry.fs = filter->fs;
    buffer_truncate(&entry.text, 0);
    buffer_printf(&entry.text, "%s/%s", filter->directory, name);
    return find_of_kind(AUDIT_HIDE, &entry);
}

/*
 * Whether the source of another mount lies in this directory. Moving it would leave that mount's alias out of
 * date.
 */
static bool holds_another_mount(const struct spelling *directory)
{
    list_for_each (alias, &aliases, struct alias, link)
        if (is_at_or_under(&alias->here, &directory->text))
            return true;
    return false;
}

/* Returns a rule that the move would change the reach of, or NULL. `before` is left with the old name. */
static const struct denial *find_separating(struct place from, struct place to, struct spelling *before)
{
    static struct spelling after;
    spelling_set(before, from);
    spelling_set(&after, to);
    bool pinned = holds_another_mount(before) || holds_another_mount(&after);
    list_for_each (denial, &denials, struct denial, link) {
        path_glob_progress progress = progress_of(denial, before);
        if (pinned || progress == PATH_GLOB_MATCHED || progress != progress_of(denial, &after))
            return denial;
    }
    return NULL;
}

bool denial_refuses_move(const struct caller *caller, struct place from, struct place to)
{
    static struct spelling before;
    const struct denial *denial = find_separating(from, to, &before);
    return denial && refuse(caller, AUDIT_RENAME, &before, denial);
}

bool denial_separates(struct place from, struct place to)
{
    static struct spelling before;
    return find_separating(from, to, &before);
}
