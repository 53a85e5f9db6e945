/*
 * The overlay against a plain tmpfs. The first steps of an input build the same tree in the overlay's lower
 * directory and in the tmpfs. The rest are done to the overlay and to the tmpfs, which have to give the same
 * results and end up equal, while the lower tree stays as it was.
 */
#include <errno.h>
#include <linux/falloc.h>
#include <string.h>

#include "base/memory.h"
#include "base/mounts.h"
#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/tree.h"
#include "tests/fuzz/support/target.h"
#include "tests/fuzz/support/world.h"

/* An offset or a size is a byte times this, so that files reach past what the sentry keeps in memory. */
#define UNIT 1021

struct step {
    uint8_t action, name, other, offset, size;
};

struct tree {
    struct path top;
    struct file *held; /* stays open from one step to the next */
};

static struct caller *caller;
static struct tmpfs_options options = {.mode = 0755, .shares_backing = true};
static struct dentry *lower_root, *plain_root;
static char bytes[UINT8_MAX * UNIT + UINT8_MAX];

static struct location locate(const struct tree *tree, uint8_t name)
{
    static const char *const names[] = {"a", "b", "c", "a/a", "a/b", "b/a", "b/b", "a/a/a", "a/b/a", "c/a"};
    return (struct location){&tree->top, names[name % ARRAY_SIZE(names)], WALK_IN_ROOT};
}

/* Returns a sum of the bytes, or -errno. */
static long read_all(struct file *file)
{
    static char contents[2 * sizeof(bytes)];
    struct io io = io_for_local(contents, sizeof(contents));
    ssize_t size = file_read(caller, file, &io, &(off_t){0});
    return size < 0 ? size : (long)(hash_bytes(0, contents, (size_t)size) / 2);
}

static long use_held(struct tree *tree, struct step step)
{
    struct io io = io_for_local(bytes + step.name, (size_t)step.size * UNIT);
    off_t offset = (off_t)step.offset * UNIT;
    if (!tree->held || !S_ISREG(tree->held->inode->mode))
        return -EBADF;
    switch (step.other % 4) {
    case 0:
        return read_all(tree->held);
    case 1:
        return vfs_truncate(caller, &tree->held->path, offset);
    case 2:
        return tree->held->ops->allocate(caller, tree->held, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                         offset, UNIT);
    default:
        return file_write(caller, tree->held, &io, &offset);
    }
}

static long use_existing(struct tree *tree, struct step step)
{
    const struct location name = locate(tree, step.name), other = locate(tree, step.other);
    AUTO_PATH struct path path = {0};
    int err = walk(caller, &name, &path);
    if (err)
        return err;
    if (step.offset % 3)
        return step.offset % 3 == 1 ? vfs_link(caller, &path, &other) : vfs_chmod(caller, &path, step.size);
    return vfs_xattr_set(caller, &path, "user.a", step.size ? bytes : NULL, step.size, 0);
}

static long try_step(struct tree *tree, struct step step)
{
    static const int open_flags[] = {O_RDWR, O_RDWR | O_CREAT, O_RDWR | O_CREAT | O_TRUNC, O_RDWR | O_APPEND};
    const struct location name = locate(tree, step.name), other = locate(tree, step.other);
    switch (step.action % 10) {
    case 0:
        return vfs_make(caller, &name, (struct inode_spec){.mode = S_IFDIR | 0755}, NULL);
    case 1:
        return vfs_make(caller, &name, (struct inode_spec){S_IFLNK | 0777, .target = other.text}, NULL);
    case 2:
        return step.other % 2 ? vfs_unlink(caller, &name) : vfs_rmdir(caller, &name);
    case 3:
        return vfs_rename(caller, &name, &other, step.offset % 3);
    case 4:
        return use_existing(tree, step);
    case 5:
    case 6:
        file_put(tree->held);
        tree->held = NULL;
        return vfs_open(caller, &name, open_flags[step.other % ARRAY_SIZE(open_flags)], 0644, &tree->held);
    default:
        return use_held(tree, step);
    }
}

static long take_step(struct tree *tree, struct step step)
{
    for (;; world_turn(0)) {
        caller_begin(caller);
        long result = try_step(tree, step);
        if (result != FILE_BUSY)
            return result;
    }
}

/* A sum of all that a tree shows, but for times, numbers and the order of names. */
static uint64_t summarize(const struct path *path)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    AUTO_FILE struct file *file = NULL;
    struct stat status;
    char target[PATH_MAX] = "";
    REQUIRE(!vfs_stat(caller, path, &status));
    vfs_readlink(caller, path, target);
    REQUIRE(!S_ISREG(status.st_mode) || !vfs_open_path(caller, path, O_RDONLY, &file));
    buffer_printf(&text, "%o %lu %s %ld ", status.st_mode, status.st_nlink, target,
                  file ? read_all(file) : 0);
    vfs_xattr_get(caller, path, "user.a", &text);
    uint64_t sum = hash_bytes(0, text.data, text.size);

    buffer_truncate(&text, 0);
    REQUIRE(!S_ISDIR(status.st_mode) || !names_list(path->dentry, &text));
    names_for_each (name, &text) {
        AUTO_PATH struct path child = {0};
        REQUIRE(!walk(caller, &(struct location){path, name, 0}, &child));
        sum += hash_bytes(summarize(&child), name, strlen(name));
    }
    return sum;
}

static void let_go(struct tree *tree)
{
    file_put(tree->held);
    tree->held = NULL;
}

static void run_steps(struct tree *one, struct tree *other, struct reader *input, int count)
{
    for (struct step step; count-- && reader_copy(input, &step, sizeof(step));)
        REQUIRE(take_step(one, step) == take_step(other, step));
    let_go(one);
    let_go(other);
    REQUIRE(summarize(&one->top) == summarize(&other->top));
}

/* No sandbox ever frees a file system, so there is no function for it. */
static void destroy_overlay(struct tree *tree)
{
    struct overlay_node *root = overlay_node(tree->top.dentry);
    struct overlay *overlay = overlay_of(root);
    world_empty_directory(&tree->top);
    /* That empties the name cache. */
    world_turn(100 * SECOND);
    if (!root->mirrors_attributes)
        inode_put(&root->upper.inode);
    dentry_put(tree->top.dentry);
    REQUIRE(!overlay->upper.inodes);
    map_destroy(&overlay->mirrors);
    map_destroy(&overlay->upper.entries);
    memory_free(overlay);
}

static void run(struct reader input)
{
    caller = &world_enter()->caller;
    /* The smallest budget, so that a few small files fill the cache. */
    resource_limits_update(&(struct resource_limits){.memory = 4 * MIB});
    struct tree lower = {{mount_internal(), lower_root}, NULL},
                plain = {{mount_internal(), plain_root}, NULL};
    struct tree overlay = {{mount_internal(), NULL}, NULL};
    memory_set_budget(memory_in_use() + 64 * MIB);
    run_steps(&lower, &plain, &input, reader_u8(&input) % TARGET_MAX_STEPS);
    uint64_t before = summarize(&lower.top);

    REQUIRE(!overlay_create(&options, lower_root, &overlay.top.dentry));
    tmpfs_of(tmpfs_node(overlay.top.dentry))->on_disk = true;
    run_steps(&overlay, &plain, &input, TARGET_MAX_STEPS);
    destroy_overlay(&overlay);
    REQUIRE(summarize(&lower.top) == before);
    world_empty_directory(&lower.top);
    world_empty_directory(&plain.top);
    world_leave();
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    world_create();
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (char)hash_number(i);
    options.backing = mounts_create("tmpfs", (const char *[]){"size", "128m", NULL}, 0);
    REQUIRE(!tmpfs_create(&options, &lower_root) && !tmpfs_create(&options, &plain_root));
    tmpfs_of(tmpfs_node(lower_root))->on_disk = tmpfs_of(tmpfs_node(plain_root))->on_disk = true;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run_level(run, READER_INIT(data, size));
    return 0;
}
