/* flock, and fcntl's locks. */
#include "sentry/syscalls/locks.h"

#include <sys/file.h>

#include "sentry/vfs/lock.h"

/* Nothing announces that a program outside has let go of a lock. */
#define HOST_LOCK_POLL (10 * MILLISECOND)

static long take_lock(struct task *task, struct file *file, const struct lock_request *request, bool waits)
{
    struct call_state *state = &task->state;
    if (state->data)
        lock_wait_end(state->data);
    state->data = state->release = NULL;

    const void *blocker;
    int err = lock_set(file, request, &blocker);
    if (err != -EAGAIN || !waits)
        return err;
    if (!blocker) {
        task_retry_after(task, HOST_LOCK_POLL);
    } else if (request->owner == task->files) {
        state->data = lock_wait_begin(request->owner, blocker, &err);
        if (!state->data)
            return err;
        state->release = lock_wait_end;
    }
    return task_wait(task, &lock_released, EVENTS_ALL, -ERESTARTSYS);
}

long sys_flock(struct task *task, const struct call *call)
{
    int operation = (int)call->arg[1] & ~LOCK_NB;
    if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN)
        return -EINVAL;
    struct file *file = task_file(task, call->arg[0]);
    if (!file)
        return -EBADF;
    short type = operation == LOCK_SH ? F_RDLCK : operation == LOCK_EX ? F_WRLCK : F_UNLCK;
    return take_lock(task, file, &(struct lock_request){file, true, task->process->pid, type, 0, INT64_MAX},
                     !(call->arg[1] & LOCK_NB));
}

static int decode_range(struct caller *caller, struct file *file, const struct flock *lock,
                        struct lock_request *request)
{
    if (lock->l_whence != SEEK_SET && lock->l_whence != SEEK_CUR && lock->l_whence != SEEK_END)
        return -EINVAL;
    int err = lock->l_whence == SEEK_END ? dentry_refresh(caller, file->path.dentry) : 0;
    off_t start = lock->l_whence == SEEK_SET   ? 0
                  : lock->l_whence == SEEK_CUR ? file->offset
                                               : file->inode->size;
    if (err || __builtin_add_overflow(start, lock->l_start, &start))
        return err ? err : -EOVERFLOW;
    if (start < 0 || (lock->l_len < 0 && start + lock->l_len < 0))
        return -EINVAL;
    if (lock->l_len > 0 && lock->l_len - 1 > INT64_MAX - start)
        return -EOVERFLOW;
    request->first = start + MIN(lock->l_len, 0);
    request->last = !lock->l_len ? INT64_MAX : start + (MAX(lock->l_len, 0) - 1);
    return lock->l_type == F_RDLCK || lock->l_type == F_WRLCK || lock->l_type == F_UNLCK ? 0 : -EINVAL;
}

static long test_lock(struct task *task, struct file *file, struct lock_request *request, struct flock *lock,
                      guest_address to)
{
    int err = request->type == F_UNLCK ? -EINVAL : lock_test(file, request);
    if (err)
        return err;
    lock->l_type = request->type;
    if (request->type != F_UNLCK) {
        off_t length = request->last == INT64_MAX ? 0 : request->last - request->first + 1;
        lock->l_whence = SEEK_SET;
        lock->l_start = request->first;
        lock->l_len = length;
        lock->l_pid = request->pid;
    }
    return task_write(task, to, lock, sizeof(*lock));
}

long fcntl_lock(struct task *task, struct file *file, int command, guest_address argument)
{
    bool per_file = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    struct flock lock;
    if (task_read(task, argument, &lock, sizeof(lock)))
        return -EFAULT;
    struct lock_request request = {file, false, -1, lock.l_type, 0, 0};
    if (!per_file)
        request = (struct lock_request){task->files, false, task->process->pid, lock.l_type, 0, 0};
    int err = per_file && lock.l_pid ? -EINVAL : decode_range(&task->caller, file, &lock, &request);
    if (err)
        return err;
    if (command == F_GETLK || command == F_OFD_GETLK)
        return test_lock(task, file, &request, &lock, argument);

    if ((lock.l_type == F_RDLCK && !file_is_readable(file)) ||
        (lock.l_type == F_WRLCK && !file_is_writable(file)))
        return -EBADF;
    /* A lock taken after another thread has closed the descriptor would never be released. */
    if (!per_file && task_peek_file(task, (int)task->thread.call.arg[0]) != file)
        return -EBADF;
    if (!per_file)
        posting_note_lock(task, (struct cached_file){(int)task->thread.call.arg[0], file->id});
    return take_lock(task, file, &request, command == F_SETLKW || command == F_OFD_SETLKW);
}
