/*
 * A hostile snapshot. An input is a list of changes to the bytes of a good index, whose checksums are then
 * mended, and another list for the table of a capture. The sentry rolls an overlay back to that snapshot,
 * reads and changes all that it finds, and captures it again for the client, which gets the changed table.
 */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mounts.h"
#include "protocol/snapshot/channels.h"
#include "protocol/snapshot/client.h"
#include "protocol/snapshot/writer.h"
#include "sentry/fs/changes/changes.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/snapshot/table.h"
#include "sentry/vfs/attributes.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/tree.h"
#include "tests/fuzz/support/target.h"
#include "tests/fuzz/support/world.h"

#define MAX_OBJECTS 32

struct patch {
    uint8_t low, high, value;
};

static struct caller *caller;
static struct path top;
static int good, hostile, captured, sentry_end;
static struct buffer good_index = {.limit = MIB};

static uint32_t add(struct snapshot_writer *writer, uint32_t directory, const char *name,
                    struct snapshot_node node, struct snapshot_node_texts texts)
{
    node.links = node.links ?: 1;
    int number = snapshot_writer_add_node(writer, &node, &texts);
    REQUIRE(number > 0 &&
            (!name || !snapshot_writer_add_entry(writer, directory, name, (uint32_t)number, 0)));
    return (uint32_t)number;
}

static struct snapshot_node file_of(struct snapshot_writer *writer, const char *text)
{
    struct snapshot_file file;
    REQUIRE(!snapshot_writer_begin_file(writer, 100) &&
            !snapshot_writer_add_bytes(writer, 0, text, strlen(text)) &&
            !snapshot_writer_end_file(writer, &file));
    return (struct snapshot_node){.mode = S_IFREG | 0644, .size = file.size, .contents = file.contents};
}

static void write_good_snapshot(int directory)
{
    AUTO_SNAPSHOT_WRITER struct snapshot_writer *writer = snapshot_writer_create(directory);
    AUTO_BUFFER struct buffer xattrs = BUFFER_INIT(KIB);
    snapshot_append_xattr(&xattrs, (struct snapshot_xattr){"user.a", "value", 5});
    const struct snapshot_node_texts none = {0};
    const struct snapshot_node own = {.mode = S_IFDIR | 0755, .links = 2};
    struct snapshot_node in_place = own, moved = own, packed = file_of(writer, "text");
    in_place.flags = SNAPSHOT_LOWER_IN_PLACE;
    moved.flags = SNAPSHOT_LOWER_AT_PATH | SNAPSHOT_CHANGED;
    packed.links = 2;
    const struct snapshot_node below = {.mode = S_IFREG | 0600,
                                        .links = 2,
                                        .flags = SNAPSHOT_LOWER_AT_PATH | SNAPSHOT_LINKED_BELOW,
                                        .contents.storage = SNAPSHOT_BELOW};
    uint32_t root = add(writer, 0, NULL, in_place, none), linked = add(writer, 0, NULL, own, none);
    uint32_t inner = add(writer, add(writer, root, "above", in_place, none), "inner", own, none);
    uint32_t file = add(writer, inner, "packed", packed,
                        (struct snapshot_node_texts){.xattrs = READER_INIT(xattrs.data, xattrs.size)});
    add(writer, root, "whole", file_of(writer, "\177ELF"), none);
    add(writer, root, "symlink", (struct snapshot_node){.mode = S_IFLNK},
        (struct snapshot_node_texts){.target = READER_INIT("whole", 5)});
    add(writer, inner, "moved", moved, (struct snapshot_node_texts){.lower = READER_INIT("old", 3)});
    add(writer, linked, "77", below, (struct snapshot_node_texts){.lower = READER_INIT("old/file", 8)});
    struct snapshot_header header;
    REQUIRE(!snapshot_writer_add_entry(writer, root, "link", file, SNAPSHOT_ADDED) &&
            !snapshot_writer_add_entry(writer, root, "old", 0, 0) &&
            !snapshot_writer_add_origin(writer, &(struct snapshot_origin){.mode = S_IFDIR, .state = 2}) &&
            !snapshot_writer_add_tree(writer, "/tmp", root, linked) &&
            !snapshot_writer_finish(writer, NULL, &header));
}

static void apply_patches(struct reader patches, struct buffer *bytes)
{
    for (struct patch patch; reader_copy(&patches, &patch, sizeof(patch));)
        bytes->data[(patch.high << 8 | patch.low) % bytes->size] = (char)patch.value;
}

static void write_hostile_index(struct reader patches, bool mend)
{
    AUTO_BUFFER struct buffer index = BUFFER_INIT(MIB);
    buffer_append(&index, good_index.data, good_index.size);
    apply_patches(patches, &index);
    if (mend)
        memcpy(index.data + SNAPSHOT_PAGE_BYTES, &(uint64_t){snapshot_page_checksum(index.data, 0)},
               sizeof(uint64_t));
    AUTO_CLOSE int fd = openat(hostile, SNAPSHOT_INDEX_NAME, O_WRONLY);
    REQUIRE(!fd_write_all(fd, index.data, index.size));
}

static void roll_back(struct snapshot_reader *reader)
{
    struct error error;
    snapshot_mounts_roll_back(reader);
    snapshot_mounts_end_setup(&error);
}

static void use_file(const struct path *path, bool change)
{
    char bytes[PATH_MAX];
    AUTO_FILE struct file *file = NULL;
    AUTO_BUFFER struct buffer xattrs = BUFFER_INIT(MIB);
    struct io io = io_for_local(bytes, sizeof(bytes));
    const struct inode *inode = path->dentry->inode;
    inode->ops->xattr_list(caller, path->dentry, &xattrs);
    if (S_ISLNK(inode->mode))
        inode->ops->readlink(caller, path->dentry, bytes);
    if (!S_ISREG(inode->mode) || vfs_open_path(caller, path, O_RDWR, &file))
        return;
    file_read(caller, file, &io, NULL);
    file->ops->seek(file, 0, SEEK_HOLE);
    io = io_for_local("new", 3);
    if (change && inode->size <= (off_t)SMALL_FILE_BYTES)
        file_write(caller, file, &io, &(off_t){0});
}

/* Each bit of `choices` in turn says whether to change, and then whether to remove, what is found. */
static void use_tree(const struct path *directory, uint32_t *choices)
{
    AUTO_BUFFER struct buffer names = BUFFER_INIT(MIB);
    names_list(directory->dentry, &names);
    names_for_each (name, &names) {
        const struct location location = {directory, name, 0};
        AUTO_PATH struct path path = {directory->mount, NULL};
        if (dentry_lookup(caller, directory->dentry, name, &path.dentry))
            continue;
        uint32_t choice = *choices & 3;
        *choices >>= 2;
        use_file(&path, choice & 1);
        if (S_ISDIR(path.dentry->inode->mode))
            use_tree(&path, choices);
        if (choice & 2 && vfs_unlink(caller, &location) && vfs_rmdir(caller, &location))
            vfs_rename(caller, &location, &(struct location){&top, "renamed", 0}, 0);
    }
}

static struct buffer sent = {.limit = MIB};

static void send_later(struct overlay_node *node)
{
    const struct capture_message message = {CAPTURE_BYTES, node->last_capture.number, .size = 1};
    buffer_append(&sent, &message, sizeof(message));
}

static int open_parent(void *context, const struct snapshot_id *id)
{
    return fcntl(hostile, F_DUPFD_CLOEXEC, 0);
}

static void queue(struct capture_message message, int fd)
{
    REQUIRE(!fd_send(sentry_end, &message, sizeof(message), fd));
}

/* Returns the client's result. */
static int capture(struct reader patches)
{
    static uint32_t serial;
    struct table table;
    buffer_truncate(&sent, 0);
    int ends[2], err = table_write(&(struct table_request){++serial, .send_later = send_later}, &table);
    if (err)
        return err;
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(GIB);
    REQUIRE(!lseek(table.fd, 0, SEEK_SET) && !buffer_read_fd(&bytes, table.fd));
    apply_patches(patches, &bytes);
    REQUIRE(pwrite(table.fd, bytes.data, bytes.size, 0) > 0 && !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    sentry_end = ends[1];
    queue((struct capture_message){CAPTURE_PARENTS, .base = snapshot_reader_header(snapshots.base)->id},
          hostile);
    queue((struct capture_message){CAPTURE_TABLE, table.node_count, .size = table.bytes}, table.fd);
    buffer_for_each (message, &sent, struct capture_message)
        queue(*message, -1);
    queue((struct capture_message){.type = CAPTURE_END}, -1);

    struct snapshot_header header;
    struct error error;
    const struct capture_target target = {captured, open_parent, .max_bytes = MIB};
    err = snapshot_capture(ends[0], &target, &header, &error);
    unlinkat(captured, SNAPSHOT_INDEX_NAME, 0);
    for (uint32_t object = 1; object <= MAX_OBJECTS; object++)
        unlinkat(captured, snapshot_object_name(object).text, 0);
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    fd_close(&table.fd);
    return err;
}

static void run(struct reader input)
{
    uint8_t first = reader_u8(&input);
    uint32_t choices = reader_be32(&input);
    struct reader index_patches = reader_split(&input, MIN(first % 16 * sizeof(struct patch), input.size));
    write_hostile_index(index_patches, first < 0xf0);
    struct snapshot_reader *reader = NULL;
    struct error error;
    if (snapshot_mounts_open(hostile, &reader, &error)) {
        REQUIRE(index_patches.size);
        snapshot_reader_close(reader);
        return;
    }
    snapshot_check_index(reader);
    roll_back(reader);
    use_tree(&top, &choices);
    AUTO_CLOSE int null = open("/dev/null", O_WRONLY);
    changes_send(null, GIB);
    int err = capture(input);
    REQUIRE(!err || index_patches.size || input.size);
    REQUIRE(!snapshot_mounts_open(good, &reader, &error));
    roll_back(reader);
}

static void make(const struct path *directory, const char *name, mode_t mode)
{
    REQUIRE(
        !vfs_make(caller, &(struct location){directory, name, 0}, (struct inode_spec){.mode = mode}, NULL));
}

/* The overlay has a mount in it, so that a rollback has nodes to keep. */
static void mount_overlay(const struct tmpfs_options *options)
{
    static struct mount below;
    struct path lower = {&below, NULL}, file, point;
    struct dentry *inner;
    struct error error;
    REQUIRE(!tmpfs_create(options, &lower.dentry));
    make(&lower, "above", S_IFDIR | 0755);
    make(&lower, "above/point", S_IFDIR | 0755);
    make(&lower, "old", S_IFDIR | 0755);
    make(&lower, "old/file", S_IFREG | 0644);
    REQUIRE(!walk(caller, &(struct location){&lower, "old/file", 0}, &file) &&
            !vfs_link(caller, &file, &(struct location){&lower, "other", 0}));
    file.dentry->inode->number = 77;
    REQUIRE(!snapshot_mounts_start(&(struct snapshot_options){-1, .lasting = true}, &error) &&
            !overlay_create(options, lower.dentry, &top.dentry) &&
            !mount_add(&caller->fs->cwd->path, top.dentry, 0, &top.mount) &&
            !changes_track(top.mount, "/tmp") && !snapshot_mounts_add(top.mount, "/tmp"));
    REQUIRE(!walk(caller, &(struct location){&top, "above/point", 0}, &point) &&
            !tmpfs_create(options, &inner) && !mount_add(&point, inner, 0, &(struct mount *){0}) &&
            !snapshot_mounts_end_setup(&error));
}

static int make_directory(int parent, const char *name)
{
    REQUIRE(!mkdirat(parent, name, 0700));
    return openat(parent, name, O_RDONLY);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    world_create();
    int host = mounts_create("tmpfs", (const char *[]){"size", "16m", NULL}, 0);
    good = make_directory(host, "good");
    hostile = make_directory(host, "hostile");
    captured = make_directory(host, "captured");
    write_good_snapshot(good);
    write_good_snapshot(hostile);
    AUTO_CLOSE int index = openat(good, SNAPSHOT_INDEX_NAME, O_RDONLY);
    REQUIRE(!buffer_read_fd(&good_index, index) && good_index.size == SNAPSHOT_PAGE_BYTES + sizeof(uint64_t));
    /* Entering leaves the directory in which libFuzzer has its files. */
    AUTO_CLOSE int first_directory = open(".", O_PATH);
    caller = &world_enter()->caller;
    REQUIRE(!fchdir(first_directory));
    mount_overlay(&(struct tmpfs_options){host, .mode = 0755, .shares_backing = true});
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run_level(run, READER_INIT(data, size));
    return 0;
}
