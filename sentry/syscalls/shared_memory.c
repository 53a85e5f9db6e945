/* System V shared memory. */
#include "sentry/kernel/ipc/shared_memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "protocol/tunables.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/memory/mappings.h"
#include "sentry/platform/fd_injection.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/open.h"

long sys_shmget(struct task *task, const struct call *call)
{
    key_t key = call->arg[0];
    size_t size = call->arg[1];
    int flags = call->arg[2];
    struct ipc_object *found;
    int err = ipc_find_key(&segments, &task->caller.creds, key, flags, &found);
    if (found && err != -EEXIST && size > segment_of(found)->size)
        return -EINVAL;
    if (err || found)
        return err ? err : found->id;
    if (!size || size > MIN(tunables.max_segment_bytes, INT64_MAX - PAGE_BYTES) || flags & SHM_HUGETLB)
        return -EINVAL;
    /* Removed segments that are no longer mapped give their room back. */
    shared_memory_review(task->process);
    if (segments.by_id.count >= tunables.max_segments)
        return -ENOSPC;

    char name[16];
    snprintf(name, sizeof(name), "/SYSV%08x", (unsigned)key);
    AUTO_FILE struct file *file = NULL;
    err = tmpfs_create_memfd(&task->caller, name, 0, &file);
    if (!err)
        err = file->inode->ops->change(
            &task->caller, file->path.dentry,
            &(struct inode_change){CHANGE_SIZE, .size = (off_t)ROUND_UP(size, PAGE_BYTES)});
    return err ? err : segment_create(task, key, flags, file, size);
}

static long map_segment(struct task *task, struct segment *segment, guest_address address, int flags)
{
    /* A descriptor that is open for reading alone keeps mprotect from making the mapping writable. */
    AUTO_FILE struct file *file = NULL;
    int err =
        vfs_open_path(&task->caller, &segment->file->path, flags & SHM_RDONLY ? O_RDONLY : O_RDWR, &file);
    AUTO_CLOSE int host_fd = err ? err : file->ops->map(&task->caller, file, true);
    struct statx host;
    if (host_fd < 0 || statx(host_fd, "", AT_EMPTY_PATH, STATX_INO, &host))
        return -ENOMEM;
    segment->host_device = makedev(host.stx_dev_major, host.stx_dev_minor);
    segment->host_inode = host.stx_ino;
    mappings_remember(&task->caller, file, host_fd);
    uint64_t protection =
        PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
    uint64_t placement = !address ? 0 : flags & SHM_REMAP ? MAP_FIXED : MAP_FIXED_NOREPLACE;
    long mapped = thread_map_and_close(
        &task->thread, host_fd,
        (struct call){SYS_mmap, {address, segment->size, protection, MAP_SHARED | placement}, 0});
    return mapped == -EEXIST ? -EINVAL : mapped;
}

static long unmap(struct task *task, guest_address address, size_t size)
{
    return thread_inject(&task->thread, &(struct call){SYS_munmap, {address, size}, 0});
}

long sys_shmat(struct task *task, const struct call *call)
{
    struct segment *segment = segment_of(ipc_find(&segments, call->arg[0]));
    int flags = call->arg[2];
    guest_address address = flags & SHM_RND ? ROUND_DOWN(call->arg[1], PAGE_BYTES) : call->arg[1];
    if (!segment || address % PAGE_BYTES || (!address && flags & SHM_REMAP))
        return -EINVAL;
    int access = R_OK | (flags & SHM_RDONLY ? 0 : W_OK) | (flags & SHM_EXEC ? X_OK : 0);
    long mapped = ipc_check_access(&segment->object, &task->caller.creds, access);
    if (!mapped)
        mapped = map_segment(task, segment, address, flags);
    if (mapped < 0 || !shared_memory_attach(task->process, segment, (guest_address)mapped))
        return mapped;
    unmap(task, (guest_address)mapped, segment->size);
    return -ENOMEM;
}

long sys_shmdt(struct task *task, const struct call *call)
{
    shared_memory_review(task->process);
    size_t size = shared_memory_detach(task->process, call->arg[0]);
    return size ? unmap(task, call->arg[0], size) : -EINVAL;
}

static long put_status(struct task *task, const struct segment *segment, guest_address to)
{
    struct shmid_ds status = {
        .shm_perm = segment->object.permissions,
        .shm_segsz = segment->size,
        .shm_atime = segment->attached,
        .shm_dtime = segment->detached,
        .shm_ctime = segment->object.changed,
        .shm_cpid = segment->creator,
        .shm_lpid = segment->last_user,
        .shm_nattch = segment->attachments,
    };
    return task_write(task, to, &status, sizeof(status));
}

/* Returns the highest index that SHM_STAT takes. */
static long put_overview(struct task *task, int command, guest_address to)
{
    struct shminfo limits = {tunables.max_segment_bytes,
                             1,
                             tunables.max_segments,
                             tunables.max_segments,
                             SHM_UNLIMITED,
                             0,
                             0,
                             0,
                             0};
    struct shm_info usage;
    memset(&usage, 0, sizeof(usage));
    list_for_each (segment, &segments.objects, struct segment, object.link) {
        usage.used_ids++;
        usage.shm_tot += ROUND_UP(segment->size, PAGE_BYTES) / PAGE_BYTES;
        usage.shm_rss += segment_resident_bytes(segment) / PAGE_BYTES;
    }
    int err = command == IPC_INFO ? task_write(task, to, &limits, sizeof(limits))
                                  : task_write(task, to, &usage, sizeof(usage));
    return err ? err : ipc_highest_index(&segments);
}

long sys_shmctl(struct task *task, const struct call *call)
{
    const struct creds *creds = &task->caller.creds;
    int id = call->arg[0], command = call->arg[1];
    if (command != IPC_RMID && command != IPC_SET)
        shared_memory_review_all();
    if (command == IPC_INFO || command == SHM_INFO)
        return put_overview(task, command, call->arg[2]);
    bool by_index = command == SHM_STAT || command == SHM_STAT_ANY;
    struct segment *segment = segment_of(by_index ? ipc_at(&segments, id) : ipc_find(&segments, id));
    struct shmid_ds wanted;
    if (command == IPC_SET && task_read(task, call->arg[2], &wanted, sizeof(wanted)))
        return -EFAULT;
    if (!segment)
        return -EINVAL;
    if (command == IPC_SET)
        return ipc_set(&segment->object, creds, &wanted.shm_perm);
    if (command == IPC_STAT || by_index) {
        long err = command == SHM_STAT_ANY ? 0 : ipc_check_access(&segment->object, creds, R_OK);
        err = err ? err : put_status(task, segment, call->arg[2]);
        return err || !by_index ? err : segment->object.id;
    }
    /* The sentry cannot lock pages. */
    if (command == SHM_LOCK || command == SHM_UNLOCK)
        return -EPERM;
    int err = command == IPC_RMID ? ipc_check_owner(&segment->object, creds) : -EINVAL;
    if (!err)
        segment_remove(segment);
    return err;
}
