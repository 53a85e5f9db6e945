#include "sentry/vfs/denial.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "policy/path_glob.h"

struct denial {
    struct list link;
    struct path_glob glob;
    const char *rule;
};

/* In `fs`, what is at or under `here` is also at or under `there`. For the root these are empty. */
struct alias {
    struct list link;
    const struct filesystem *fs;
    struct buffer here, there;
};

size_t denial_count;
static struct list denials = LIST_INIT(denials), aliases = LIST_INIT(aliases);

int denial_add(const char *pattern, const char *rule, struct error *error)
{
    struct denial *denial = memory_alloc(sizeof(*denial));
    if (!denial)
        return error_set(error, ENOMEM, "out of memory");
    denial->rule = rule;
    list_append(&denials, &denial->link);
    denial_count++;
    return path_glob_compile(&denial->glob, pattern, error);
}

static void spell(struct place place, struct buffer *out)
{
    *out = BUFFER_INIT(PLACE_MOST_BYTES);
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

static bool is_at_or_under(const struct buffer *path, const struct buffer *folder)
{
    const char *text = buffer_text(path);
    return !strncmp(text, buffer_text(folder), folder->size) && strchr("/", text[folder->size]);
}

/* A place, as text. */
struct spelling {
    const struct filesystem *fs;
    struct buffer text;
};

static void spelling_set(struct spelling *spelling, struct place place)
{
    spelling->fs = place.path->dentry->inode->fs;
    spelling->text.limit = PLACE_MOST_BYTES;
    place_format(place, &spelling->text);
}

/* Over all of the place's names. A name that is too long to be spelt counts as denied. */
static path_glob_progress progress_of(const struct denial *denial, const struct spelling *place)
{
    static struct buffer other = {.limit = 2 * PLACE_MOST_BYTES};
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
    trail.send(caller,
               (struct audit_record){AUDIT_REFUSAL, action, AUDIT_DENY_PATH, .subject = place->text.data,
                                     .detail = denial->rule, .truncated = place->text.failed});
    return true;
}

/* Returns the first rule that covers `place`, or NULL. `spelling` is left with the place's name. */
static const struct denial *find_denial(struct place place, struct spelling *spelling)
{
    if (!denial_is_active() || place.path->mount == mount_internal())
        return NULL;
    spelling_set(spelling, place);
    list_for_each (denial, &denials, struct denial, link)
        if (progress_of(denial, spelling) == PATH_GLOB_MATCHED)
            return denial;
    return NULL;
}

bool denial_covers(struct place place)
{
    static struct spelling spelling;
    return find_denial(place, &spelling);
}

bool denial_refuses(const struct caller *caller, struct place place, enum audit_action action)
{
    static struct spelling spelling;
    const struct denial *denial = find_denial(place, &spelling);
    return denial && refuse(caller, action, &spelling, denial);
}

/* If that moved, its alias would stay behind. */
static bool holds_another_mount(const struct spelling *folder)
{
    list_for_each (alias, &aliases, struct alias, link)
        if (is_at_or_under(&alias->here, &folder->text))
            return true;
    return false;
}

bool denial_refuses_move(const struct caller *caller, struct place from, struct place to)
{
    static struct spelling before, after;
    spelling_set(&before, from);
    spelling_set(&after, to);
    bool pinned = holds_another_mount(&before) || holds_another_mount(&after);
    list_for_each (denial, &denials, struct denial, link) {
        path_glob_progress progress = progress_of(denial, &before);
        if (pinned || progress == PATH_GLOB_MATCHED || progress != progress_of(denial, &after))
            return refuse(caller, AUDIT_RENAME, &before, denial);
    }
    return false;
}
