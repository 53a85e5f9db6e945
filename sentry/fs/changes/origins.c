#include "sentry/fs/changes/origins.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/content_hash.h"
#include "base/fd.h"
#include "base/memory.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

/* A larger file is hashed after the job, so that no guest waits for that. */
#define MAX_BYTES_HASHED_AT_ONCE (256 * (off_t)KIB)
#define READ_FILTER_BYTES (256 * KIB)

/* Snapshots store these numbers. */
enum origin_state {
    ORIGIN_READ, /* only read so far */
    ORIGIN_UNHASHED,
    ORIGIN_KNOWN,
    ORIGIN_RACED,
    ORIGIN_IMAGE, /* known; the stamp is the inode number */
};

struct origin {
    struct map_node node;
    enum origin_state state;
    uint64_t stamp;
    struct changes_origin was;
};

struct origins {
    struct map by_key;
    struct timespec start;
    /* A Bloom filter of the paths that the job has read. A false hit costs at worst a needless conflict. */
    uint8_t *read;
    /* The origins that are not in `by_key`, unless `snapshot` is NULL. */
    struct snapshot_reader *snapshot;
    const struct snapshot_tree *tree;
};

static uint64_t hash_key[2];

const uint64_t *origins_hash_key(void)
{
    for (uint64_t i = 0; i < ARRAY_SIZE(hash_key); i++)
        if (!hash_key[i])
            hash_key[i] = hash_bytes(i, "origins", strlen("origins")) | 1;
    return hash_key;
}

void origins_set_hash_key(const uint64_t key[2])
{
    memcpy(hash_key, key, sizeof(hash_key));
}

static uint64_t component_hash(uint64_t depth, const char *name)
{
    return siphash(origins_hash_key(), depth, name, strlen(name));
}

/* The hash is a sum, so that it can be worked out from either end of the path. */
struct origin_key origin_key_below(struct origin_key directory, const char *name)
{
    return (struct origin_key){directory.hash + component_hash(directory.depth, name), directory.depth + 1};
}

struct origin_key origin_key_of(const struct dentry *lower)
{
    struct origin_key key = {0};
    for (const struct dentry *at = lower; at->parent; at = at->parent)
        key.depth++;
    for (uint64_t depth = key.depth; depth--; lower = lower->parent)
        key.hash += component_hash(depth, lower->name);
    return key;
}

struct origins *origins_create(void)
{
    struct origins *origins = memory_alloc(sizeof(*origins));
    if (origins)
        clock_gettime(CLOCK_REALTIME, &origins->start);
    return origins;
}

/* An origin from the snapshot is valid until the next call. One that is damaged counts as a race. */
static struct origin *find(const struct origins *origins, struct origin_key key)
{
    static struct origin restored;
    struct origin *origin = map_first(&origins->by_key, key.hash, struct origin, node);
    struct snapshot_origin saved;
    if (origin || !origins->snapshot)
        return origin;
    int err = snapshot_find_origin(origins->snapshot, origins->tree, key.hash, &saved);
    if (err == -ENOENT)
        return NULL;
    restored = (struct origin){.state = ORIGIN_RACED, .was.mode = S_IFREG};
    if (!err && saved.state != ORIGIN_READ && saved.state <= ORIGIN_IMAGE)
        restored = (struct origin){
            .state = saved.state,
            .stamp = saved.stamp,
            .was = {saved.mode, saved.uid, saved.gid, saved.size, saved.contents, saved.xattrs}};
    return &restored;
}

/* A hash of the attributes that any change to the file alters. */
static uint64_t stamp_of(const struct inode *inode)
{
    const uint64_t facts[] = {inode->number, (uint64_t)inode->size, (uint64_t)inode->changed.tv_sec,
                              (uint64_t)inode->changed.tv_nsec};
    return siphash(origins_hash_key(), 0, facts, sizeof(facts));
}

static struct origin *add(struct origins *origins, struct origin_key key, const struct inode *inode)
{
    struct origin *origin = memory_alloc(sizeof(*origin));
    if (origin) {
        origin->stamp = stamp_of(inode);
        map_insert(&origins->by_key, &origin->node, key.hash);
    }
    return origin;
}

struct period {
    struct timespec start, end;
};

static struct buffer applies = {.limit = GIB};

int origins_note_apply(struct timespec start)
{
    struct period period = {start, {0}};
    clock_gettime(CLOCK_REALTIME, &period.end);
    buffer_append(&applies, &period, sizeof(period));
    return applies.failed ? -ENOMEM : 0;
}

/* Whether only its ctime has changed since the job started, and that during an apply. */
static bool touched_by_apply(const struct origins *origins, const struct inode *inode)
{
    if (inode_compare_times(inode->modified, origins->start) >= 0)
        return false;
    buffer_for_each (period, &applies, struct period)
        if (inode_compare_times(inode->changed, period->start) >= 0 &&
            inode_compare_times(inode->changed, period->end) <= 0)
            return true;
    return false;
}

/* A ctime well in the future comes from a file server whose clock is off, and is ignored. */
static bool changed_during_job(const struct origins *origins, const struct inode *inode)
{
    return inode_compare_times(inode->changed, origins->start) >= 0 &&
           inode->changed.tv_sec <= inode_now().tv_sec + 1 && !touched_by_apply(origins, inode);
}

void origins_note_read(struct caller *caller, struct origins *origins, struct dentry *lower)
{
    if (!origins || (!origins->read && !(origins->read = memory_alloc(READ_FILTER_BYTES))))
        return;
    struct origin_key key = origin_key_of(lower);
    uint8_t *byte = &origins->read[key.hash / CHAR_BIT % READ_FILTER_BYTES];
    uint8_t bit = (uint8_t)(1U << key.hash % CHAR_BIT);
    if (!(*byte & bit) && !dentry_refresh(caller, lower) && changed_during_job(origins, lower->inode) &&
        !find(origins, key))
        add(origins, key, lower->inode);
    *byte |= bit;
}

static uint64_t hash_xattrs(struct caller *caller, struct dentry *lower)
{
    const struct inode_ops *ops = lower->inode->ops;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(XATTR_LIST_MAX);
    AUTO_BUFFER struct buffer value = BUFFER_INIT(XATTR_SIZE_MAX);
    uint64_t sum = 0;
    ops->xattr_list(caller, lower, &names);
    names_for_each (name, &names) {
        buffer_truncate(&value, 0);
        if (!ops->xattr_get(caller, lower, name, &value))
            sum += changes_xattr_term(name, buffer_text(&value), value.size);
    }
    return sum;
}

/* Returns whether the contents could be read. */
static bool hash_contents(struct dentry *lower, struct changes_origin *was)
{
    if (S_ISLNK(was->mode)) {
        char target[PATH_MAX];
        if (lower->inode->ops->readlink(NULL, lower, target))
            return false;
        was->size = strlen(target);
        was->contents = content_hash_of_bytes(target, was->size);
        return true;
    }
    if (!was->size)
        return true;
    AUTO_FILE struct file *file = NULL;
    int err = vfs_open_path(NULL, &(struct path){mount_internal(), lower}, O_RDONLY, &file);
    AUTO_CLOSE int fd = err ? err : file->ops->map(NULL, file, false);
    return fd >= 0 && !content_hash_of_file(fd, &was->contents);
}

static int note(struct caller *caller, struct origins *origins, struct origin_key key, struct dentry *lower,
                bool seen_now)
{
    struct origin *origin = find(origins, key);
    const struct inode *inode = lower->inode;
    if (origin && origin->state != ORIGIN_READ)
        return 0;
    bool present = !dentry_refresh(caller, lower);
    bool seen = seen_now || S_ISDIR(inode->mode) ||
                (origin ? origin->stamp == stamp_of(inode) : !changed_during_job(origins, inode));
    if (!origin && !(origin = add(origins, key, inode)))
        return -ENOSPC;
    origin->stamp = stamp_of(inode);
    off_t size = S_ISREG(inode->mode) ? inode->size : 0;
    origin->was = (struct changes_origin){inode->mode,    inode->uid, inode->gid,
                                          (uint64_t)size, 0,          hash_xattrs(caller, lower)};
    origin->state = !present || !seen                    ? ORIGIN_RACED
                    : size > MAX_BYTES_HASHED_AT_ONCE    ? ORIGIN_UNHASHED
                    : hash_contents(lower, &origin->was) ? ORIGIN_KNOWN
                                                         : ORIGIN_RACED;
    return 0;
}

int origins_note_change(struct caller *caller, struct origins *origins, struct origin_key key,
                        struct dentry *lower)
{
    return origins ? note(caller, origins, key, lower, false) : 0;
}

int origins_note_export(struct origins *origins, struct dentry *lower)
{
    return note(NULL, origins, origin_key_of(lower), lower, true);
}

mode_t origins_find(const struct origins *origins, struct origin_key key)
{
    const struct origin *origin = origins ? find(origins, key) : NULL;
    return origin ? origin->was.mode & S_IFMT : 0;
}

uint64_t origins_identify(const struct origins *origins, struct origin_key key)
{
    const struct origin *origin = origins ? find(origins, key) : NULL;
    return origin && origin->state != ORIGIN_READ && origin->state != ORIGIN_RACED ? origin->stamp | 1 : 0;
}

/* The stamp is compared afterwards, in case the host writes while the file is read. */
static bool hash_late(const struct origin *origin, struct dentry *present, struct changes_origin *was)
{
    if (!present || !S_ISREG(present->inode->mode) || !hash_contents(present, was))
        return false;
    return !dentry_refresh(NULL, present) && stamp_of(present->inode) == origin->stamp;
}

void origins_describe(const struct origins *origins, struct origin_key key, struct dentry *present,
                      const char *path, struct buffer *manifest)
{
    struct origin *origin = find(origins, key);
    struct changes_origin was = origin->was;
    /* The hash is kept for later exports, by when an apply may have changed the file's ctime. */
    if (origin->state == ORIGIN_UNHASHED && hash_late(origin, present, &was)) {
        origin->was = was;
        origin->state = ORIGIN_KNOWN;
    }
    if (origin->state == ORIGIN_KNOWN || origin->state == ORIGIN_IMAGE)
        changes_append_record(manifest,
                              (struct changes_record){CHANGES_WAS, changes_format_origin(&was).text, path});
    else
        changes_append_record(manifest, (struct changes_record){CHANGES_RACED, "", path});
}

void origins_restore(struct origins *origins, struct snapshot_reader *reader,
                     const struct snapshot_tree *tree)
{
    for (struct map_node *node = map_next(&origins->by_key, NULL), *next; node; node = next) {
        next = map_next(&origins->by_key, node);
        memory_free(container_of(node, struct origin, node));
    }
    map_destroy(&origins->by_key);
    memory_free(origins->read);
    *origins = (struct origins){.start = origins->start, .snapshot = reader, .tree = tree};
}

int origins_save(const struct origins *origins,
                 void (*save)(void *context, const struct snapshot_origin *origin), void *context)
{
    struct snapshot_origin saved;
    for (uint32_t i = 0; origins->snapshot && i < origins->tree->origin_count; i++) {
        int err = snapshot_read_origin(origins->snapshot, origins->tree, i, &saved);
        if (err)
            return err;
        save(context, &saved);
    }
    for (struct map_node *node = NULL; (node = map_next(&origins->by_key, node));) {
        const struct origin *origin = container_of(node, struct origin, node);
        const struct changes_origin *was = &origin->was;
        saved = (struct snapshot_origin){node->hash, origin->stamp, was->size, was->contents, was->xattrs,
                                         was->mode,  was->uid,      was->gid,  origin->state};
        if (origin->state != ORIGIN_READ)
            save(context, &saved);
    }
    return 0;
}

int origins_note_image_file(struct origins *origins, struct dentry *dentry, uint64_t contents)
{
    struct origin_key key = origin_key_of(dentry);
    const struct inode *inode = dentry->inode;
    if (find(origins, key))
        return 0;
    struct origin *origin = add(origins, key, inode);
    if (!origin)
        return -ENOSPC;
    origin->state = ORIGIN_IMAGE;
    origin->stamp = inode->number;
    origin->was = (struct changes_origin){inode->mode, inode->uid,
                                          inode->gid,  S_ISREG(inode->mode) ? (uint64_t)inode->size : 0,
                                          contents,    hash_xattrs(NULL, dentry)};
    if (S_ISLNK(inode->mode))
        hash_contents(dentry, &origin->was);
    return 0;
}

bool origins_is_image_file(const struct origins *origins, struct origin_key key, const struct inode *inode)
{
    const struct origin *origin = origins ? find(origins, key) : NULL;
    return origin && origin->state == ORIGIN_IMAGE && (!inode || origin->stamp == inode->number);
}
