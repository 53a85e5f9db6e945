#include "tests/fuzz/support/world.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/mounts.h"
#include "sentry/boot/mount_tree.h"
#include "sentry/boot/platform_callbacks.h"
#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/kernel/callbacks.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/ipc/message_queues.h"
#include "sentry/kernel/ipc/semaphores.h"
#include "sentry/kernel/ipc/shared_memory.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/worker.h"
#include "sentry/net/net.h"
#include "sentry/syscalls/dispatch.h"
#include "sentry/vfs/acl.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/tree.h"
#include "tests/fuzz/support/target.h"

#define START_TIME (1000 * SECOND)

static const char config_text[] = "{\"root\": {\"path\": \"/\"}, \"mounts\": ["
                                  "{\"destination\": \"/proc\", \"type\": \"proc\"},"
                                  "{\"destination\": \"/sys\", \"type\": \"sysfs\"},"
                                  "{\"destination\": \"/sys/fs/cgroup\", \"type\": \"cgroup\"},"
                                  "{\"destination\": \"/dev\", \"type\": \"tmpfs\"},"
                                  "{\"destination\": \"/dev/pts\", \"type\": \"devpts\"},"
                                  "{\"destination\": \"/tmp\", \"type\": \"tmpfs\"}],"
                                  "\"linux\": {\"readonlyPaths\": [\"/\", \"/dev\"]}}";

/* What the host says of every guest. SIGINT has a handler, and SIGHUP has none. */
static const char *const host_files[][2] = {
    {"status", "State:\tS (sleeping)\nVmRSS:\t4 kB\nSigPnd:\t200\nSigBlk:\t200\nSigCgt:\t2\nThreads:\t1\n"},
    {"stat", "2 (a) S 1 2 2 0 -1 0 1 2 3 4 5 6 7 8 20 0 1 0 9 4096 1 1 1 1 1 0 0 0 0 0 0 0 0 0 17 0\n"},
    {"statm", "1 1 1 1 0 1 0\n"},
    {"maps", "100000-140000 rw-p 00000000 00:00 0 \n200000-201000 r-xp 00000000 00:01 7  /a\n"},
};

static struct caller keeper = {.creds.effective = ALL_CAPABILITIES};
static struct file *program;
static int64_t now = START_TIME;
static int own_descriptors, first_directory;

static int make_host_tmpfs(void)
{
    int fd = mounts_create("tmpfs", (const char *[]){"size", "2m", NULL}, 0);
    REQUIRE(fd >= 0);
    return fd;
}

static void fake_host_view(void)
{
    int procfs = make_host_tmpfs(), system_files[HOST_SYSTEM_FILES];
    for (size_t i = 0; i < ARRAY_SIZE(host_files); i++) {
        AUTO_CLOSE int fd = openat(procfs, host_files[i][0], O_WRONLY | O_CREAT, 0600);
        REQUIRE(!fd_write_all(fd, host_files[i][1], strlen(host_files[i][1])));
    }
    for (int id = 1; id <= FAKE_LAST_ID; id++)
        REQUIRE(!symlinkat(".", procfs, (char[]){(char)('0' + id), '\0'}));
    REQUIRE(!symlinkat(".", procfs, "task"));
    for (size_t i = 0; i < HOST_SYSTEM_FILES; i++)
        system_files[i] = openat(procfs, "status", O_RDONLY);
    host_view_init(procfs, system_files);
}

void world_create(void)
{
    static struct oci_file program_file = {"/program", S_IFREG | 0755, .text = "text"};
    static struct oci_config *config;
    struct error error;
    target_isolate();
    log_redirect(-1);
    REQUIRE(!oci_config_parse(config_text, strlen(config_text), "/", &config, &error));
    int mount_fds[] = {-1, -1, -1, -1, -1, make_host_tmpfs()};
    static struct sentry_plan plan;
    plan = (struct sentry_plan){
        .process.cwd = "/tmp",
        .mounts = config->mounts,
        .mount_count = config->mount_count,
        .mount_fds = mount_fds,
        .files = {.items = &program_file, .count = 1},
        .readonly_paths = config->readonly_paths,
        .scratch = make_host_tmpfs(),
        .shared_backing = make_host_tmpfs(),
        .dev_backing = -1,
        .snapshot = -1,
        .strace = -1,
        .changes.pipe = -1,
    };
    own_descriptors = open("/proc/self/fd", O_PATH);
    first_directory = open(".", O_PATH);
    resource_limits_update(&(struct resource_limits){.memory = 64 * MIB});
    kernel_callbacks_install(&(struct kernel_callbacks){.run_call = syscall_dispatch});
    REQUIRE(!loop_init() && !platform_callbacks_install(&plan) && !workers_start() && !net_init(-1, false));
    REQUIRE(!mount_tree_build(&plan, &keeper.fs, &error));
    fake_host_view();
    /* The directory of the queues is made at its first use, and stays: that would look like a leak. */
    AUTO_DENTRY struct dentry *queues = NULL;
    REQUIRE(!mqueue_root(&queues));
    REQUIRE(!vfs_open(&keeper, &(struct location){.text = program_file.path}, O_RDONLY, 0, &program));
    fake_spawn(keeper.fs);
}

struct task *world_enter(void)
{
    /* See sentry/fs/host_io.h. */
    REQUIRE(!fchdir(own_descriptors));
    struct task *task = fake_spawn(keeper.fs);
    image_copy(&task->process->image, &(struct image){.executable = program});
    return task;
}

void world_write(struct task *task, const char *path, struct reader contents)
{
    AUTO_FILE struct file *file = NULL;
    struct io io = io_for_local((void *)contents.data, contents.size);
    REQUIRE(!vfs_open(&task->caller, &(struct location){.text = path}, O_WRONLY | O_CREAT, 0755, &file));
    file_write(&task->caller, file, &io, NULL);
}

static bool is_busy(void)
{
    return true;
}

/* libFuzzer goes by the time of day, which stays the host's. */
int clock_gettime(clockid_t clock, struct timespec *out)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME)
        return (int)syscall(SYS_clock_gettime, clock, out);
    *out = time_to_timespec(now += MICROSECOND);
    return 0;
}

void world_turn(int64_t later)
{
    now += later;
    loop_set_idler(is_busy);
    loop_turn();
    loop_set_idler(NULL);
}

void world_empty_directory(const struct path *directory)
{
    AUTO_BUFFER struct buffer names = BUFFER_INIT(16 * MIB);
    REQUIRE(!names_list(directory->dentry, &names));
    names_for_each (name, &names) {
        const struct location location = {directory, name, 0};
        AUTO_PATH struct path inner = {0};
        if (!vfs_unlink(&keeper, &location))
            continue;
        REQUIRE(!walk(&keeper, &location, &inner));
        world_empty_directory(&inner);
        REQUIRE(!vfs_rmdir(&keeper, &location));
    }
}

/* Ids start from zero again, so that an input can name them. */
static void remove_ipc_objects(void)
{
    list_for_each_safe (segment, &segments.objects, struct segment, object.link)
        segment_remove(segment);
    list_for_each_safe (set, &semaphore_sets.objects, struct semaphore_set, object.link)
        semaphore_set_remove(set);
    list_for_each_safe (queue, &message_queues.objects, struct message_queue, object.link)
        message_queue_remove(queue);
    mqueue_unlink_all();
    segments.next_index = semaphore_sets.next_index = message_queues.next_index = 0;
    segments.sequence = semaphore_sets.sequence = message_queues.sequence = 0;
}

void world_leave(void)
{
    const struct path *top = &keeper.fs->cwd->path;
    resource_limits_update(&(struct resource_limits){0});
    fake_end_all();
    remove_ipc_objects();
    world_empty_directory(top);
    acl_set(&keeper, top->dentry, ACL_ACCESS_NAME, NULL, 0);
    acl_set(&keeper, top->dentry, ACL_DEFAULT_NAME, NULL, 0);
    const struct inode_change as_it_was = {CHANGE_MODE | CHANGE_UID | CHANGE_GID, .mode = 01777};
    REQUIRE(!top->dentry->inode->ops->change(NULL, top->dentry, &as_it_was));
    /* Sockets in flight are collected by a timer, and closed connections rest for up to two minutes. */
    world_turn(200 * SECOND);
    now = START_TIME;
    REQUIRE(kernel.task_count == 1 && !kernel.zombie_count && !resource_limits_shared_usage()->stored);
    REQUIRE(!fchdir(first_directory));
}
