#include "sentry/vfs/name_cache.h"

#include <errno.h>
#include <string.h>

#include "base/loop.h"
#include "base/memory.h"

#define MAX_ENTRIES 2048
#define PERIOD SECOND
/* With fewer hits in a period, watching directories costs more than it saves. */
#define WORTHWHILE_USES 256

struct entry {
    struct map_node node;
    struct list by_age, in_directory;
    struct dentry *dir;
    struct dentry *child; /* NULL if the name is missing */
    char *target;         /* of a symlink that has been read */
    /*
     * The directory's version before the lookup. Zero after a name's first lookup, so that only a repeated
     * one costs a watch on the host.
     */
    uint64_t version;
    char name[];
};

static struct map entries;
static struct list by_age = LIST_INIT(by_age);
static unsigned uses;

static void end_period(struct timer *timer);
static struct timer period = {.expire = end_period}; /* armed while the cache is active */

static struct entry *find(const struct dentry *dir, const char *name)
{
    if (!list_empty(&dir->cached_names))
        map_for_each_match (entry, &entries, dentry_name_hash(dir, name), struct entry, node)
            if (entry->dir == dir && !strcmp(entry->name, name))
                return entry;
    return NULL;
}

static void destroy(struct entry *entry)
{
    map_remove(&entries, &entry->node);
    list_remove(&entry->by_age);
    list_remove(&entry->in_directory);
    dentry_put(entry->child);
    dentry_put(entry->dir);
    memory_free(entry->target);
    memory_free(entry);
}

static void destroy_oldest(void)
{
    destroy(container_of(by_age.next, struct entry, by_age));
}

void name_cache_clear(void)
{
    while (entries.count)
        destroy_oldest();
}

static void end_period(struct timer *timer)
{
    name_cache_clear();
    if (uses == WORTHWHILE_USES)
        loop_arm(timer, clock_now() + PERIOD);
    uses = 0;
}

/* Counts a lookup that hit the cache, or would have if the cache were active. */
static void count_use(void)
{
    static int64_t counted_since;
    if (uses == WORTHWHILE_USES)
        return;
    if (!uses++)
        counted_since = clock_now();
    if (uses < WORTHWHILE_USES || period.armed)
        return;
    if (clock_now() - counted_since < PERIOD)
        loop_arm(&period, clock_now() + PERIOD);
    uses = 0;
}

static void remember(struct dentry *dir, const char *name, struct dentry *child, uint64_t version)
{
    name_cache_forget(dir, name);
    if (entries.count == MAX_ENTRIES)
        destroy_oldest();
    size_t size = strlen(name) + 1;
    struct entry *entry = memory_alloc_raw(sizeof(*entry) + size);
    if (!entry)
        return;
    *entry =
        (struct entry){.dir = dentry_get(dir), .child = child ? dentry_get(child) : NULL, .version = version};
    memcpy(entry->name, name, size);
    map_insert(&entries, &entry->node, dentry_name_hash(dir, name));
    list_append(&by_age, &entry->by_age);
    list_append(&dir->cached_names, &entry->in_directory);
}

static bool will_do(const struct dentry *child, enum name_cache_use use)
{
    return !child || use == NAME_CACHE_ANY || (use == NAME_CACHE_SYMLINKS && S_ISLNK(child->inode->mode));
}

int name_cache_lookup(struct caller *caller, struct dentry *dir, const char *name, enum name_cache_use use,
                      struct dentry **out)
{
    struct entry *entry = find(dir, name);
    uint64_t version = entry ? dentry_version(caller, dir) : 0;
    if (version && entry->version == version && will_do(entry->child, use)) {
        count_use();
        list_remove(&entry->by_age);
        list_append(&by_age, &entry->by_age);
        if (!entry->child)
            return -ENOENT;
        *out = dentry_get(entry->child);
        return 0;
    }

    int err = dentry_lookup(caller, dir, name, out);
    if (!dir->inode->ops->version || dir->unlinked || (err ? err != -ENOENT : !will_do(*out, use)))
        return err;
    count_use();
    /* An entry for a directory that has no version would gain nothing from being made again. */
    if (period.armed && (version || !entry))
        remember(dir, name, err ? NULL : *out, version);
    return err;
}

int name_cache_readlink(struct caller *caller, struct dentry *link, char *target)
{
    struct entry *entry = link->parent ? find(link->parent, link->name) : NULL;
    bool valid = entry && entry->child == link && entry->version &&
                 entry->version == dentry_version(caller, entry->dir);
    if (valid && entry->target) {
        memcpy(target, entry->target, strlen(entry->target) + 1);
        return 0;
    }
    int err = link->inode->ops->readlink(caller, link, target);
    if (!err && valid)
        entry->target = memory_string(target);
    return err;
}

bool name_cache_knows_mode(struct caller *caller, struct dentry *dentry)
{
    return period.armed && S_ISDIR(dentry->inode->mode) && dentry_version(caller, dentry);
}

void name_cache_forget(struct dentry *dir, const char *name)
{
    struct entry *entry = find(dir, name);
    if (entry)
        destroy(entry);
}

void name_cache_forget_all_in(struct dentry *dir)
{
    list_for_each_safe (entry, &dir->cached_names, struct entry, in_directory)
        destroy(entry);
}
