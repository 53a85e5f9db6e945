#include "sentry/kernel/memory/remap.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/kernel/failure.h"
#include "sentry/kernel/hold.h"
#include "sentry/kernel/memory/host_maps.h"
#include "sentry/kernel/memory/mappings.h"
#include "sentry/platform/fd_injection.h"
#include "sentry/platform/held.h"

struct request {
    struct list link;
    int old_fd, new_fd;
    struct file_identity old;
    bool probed, compares_names;
};

static struct list requests = LIST_INIT(requests);

static bool is_of_old_file(const struct request *request, const struct host_mapping *mapping)
{
    return mapping->file.device == request->old.device && mapping->file.inode == request->old.inode &&
           (!request->compares_names || mapping->file.name_hash == request->old.name_hash);
}

/*
 * On btrfs and overlayfs, maps and stat give different numbers. So the file is mapped once, to see its entry.
 */
static void probe(struct task *task, struct request *request)
{
    long address = thread_map(&task->thread, request->old_fd,
                              (struct call){SYS_mmap, {0, PAGE_BYTES, PROT_NONE, MAP_PRIVATE}, 0});
    if (address < 0)
        return;
    AUTO_BUFFER struct buffer maps = HOST_MAPS_BUFFER;
    struct host_mapping mapping;
    struct statx status;
    host_maps_read(task, HOST_TASK_MAPS, &maps);
    for (char *text = maps.data; !request->probed && host_maps_take(&text, &mapping);) {
        if (mapping.end <= (uint64_t)address)
            continue;
        request->old = mapping.file;
        request->probed = true;
        request->compares_names =
            !statx(request->old_fd, "", AT_EMPTY_PATH, STATX_NLINK, &status) && status.stx_nlink == 1;
    }
    thread_inject(&task->thread, &(struct call){SYS_munmap, {(uint64_t)address, PAGE_BYTES}, 0});
}

static int replace(struct thread *thread, const struct host_mapping *mapping, int fd)
{
    static const struct {
        const char *flag;
        long call;
        uint64_t argument;
    } properties[] = {
        {" rr", SYS_madvise, MADV_RANDOM},   {" sr", SYS_madvise, MADV_SEQUENTIAL},
        {" dc", SYS_madvise, MADV_DONTFORK}, {" dd", SYS_madvise, MADV_DONTDUMP},
        {" hg", SYS_madvise, MADV_HUGEPAGE}, {" nh", SYS_madvise, MADV_NOHUGEPAGE},
        {" lo", SYS_mlock2, MLOCK_ONFAULT},
    };
    const char *letters = mapping->permissions;
    uint64_t size = mapping->end - mapping->start;
    uint64_t protection = (letters[0] == 'r' ? PROT_READ : 0) | (letters[1] == 'w' ? PROT_WRITE : 0) |
                          (letters[2] == 'x' ? PROT_EXEC : 0);
    uint64_t flags = MAP_FIXED | (letters[3] == 's' ? MAP_SHARED : MAP_PRIVATE) |
                     (strstr(mapping->flags, " nr") ? MAP_NORESERVE : 0);
    long result =
        thread_map(thread, fd,
                   (struct call){SYS_mmap, {mapping->start, size, protection, flags, 0, mapping->offset}, 0});
    for (size_t i = 0; result >= 0 && i < ARRAY_SIZE(properties); i++)
        if (strstr(mapping->flags, properties[i].flag))
            thread_inject(thread, &(struct call){
                                      properties[i].call, {mapping->start, size, properties[i].argument}, 0});
    return (int)MIN(result, 0);
}

static int remap_process(struct task *task, const struct request *request)
{
    AUTO_BUFFER struct buffer maps = HOST_MAPS_BUFFER;
    struct host_mapping mapping;
    bool has_any = false, has_code = false;
    int err = host_maps_read(task, HOST_TASK_MAPS, &maps);
    for (char *text = maps.data; !err && host_maps_take(&text, &mapping);) {
        has_any |= is_of_old_file(request, &mapping);
        has_code |= is_of_old_file(request, &mapping) && mapping.permissions[2] == 'x';
    }
    /* For smaps the host walks all of the process's page tables. */
    if (err || !has_any)
        return err;
    err = host_maps_read(task, HOST_TASK_SMAPS, &maps);
    for (char *text = maps.data; !err && host_maps_take(&text, &mapping);)
        if (is_of_old_file(request, &mapping) &&
            (mapping.permissions[3] == 's' || (!has_code && !mapping.has_own_pages)))
            err = replace(&task->thread, &mapping, request->new_fd);
    return err;
}

static void serve_requests(struct thread *thread)
{
    struct task *task = container_of(thread, struct task, thread);
    list_for_each (request, &requests, struct request, link) {
        if (!request->probed)
            probe(task, request);
        int err = remap_process(task, request);
        if (err && err != -ESRCH && thread->state != THREAD_LOST)
            failure_kill(task, "cannot move its mapping of a file to the file's writable copy", err);
        if (err)
            return;
    }
}

static void request_free(struct request *request)
{
    fd_close(&request->old_fd);
    fd_close(&request->new_fd);
    memory_free(request);
}

/*
 * A process with no held thread is dying, has no program yet, or shares its memory with a held vfork child.
 */
static void remap_all(void)
{
    list_for_each (process, &kernel.processes, struct process, link) {
        list_for_each (task, &process->tasks, struct task, link) {
            if (!thread_is_held(&task->thread))
                continue;
            thread_use_held(&task->thread, serve_requests);
            break;
        }
    }
    list_for_each_safe (request, &requests, struct request, link)
        request_free(request);
    list_init(&requests);
}

int remap_file(int old_fd, int new_fd)
{
    struct statx old;
    if (statx(old_fd, "", AT_EMPTY_PATH, STATX_INO, &old))
        return -errno;
    struct request *request = memory_alloc(sizeof(*request));
    if (!request)
        return -ENOMEM;
    request->old = (struct file_identity){makedev(old.stx_dev_major, old.stx_dev_minor), old.stx_ino, 0};
    request->old_fd = fcntl(old_fd, F_DUPFD_CLOEXEC, 0);
    request->new_fd = fcntl(new_fd, F_DUPFD_CLOEXEC, 0);
    if (request->old_fd < 0 || request->new_fd < 0) {
        request_free(request);
        return -ENFILE;
    }
    list_append(&requests, &request->link);
    mappings_remember_copy(request->old.device, request->old.inode, new_fd);
    fd_injection_invalidate_all();
    hold_while(remap_all);
    return 0;
}
