/* System V message queues. */
#include "sentry/kernel/ipc/message_queues.h"

#include "base/memory.h"
#include "protocol/tunables.h"
#include "sentry/syscalls/handlers.h"

long sys_msgget(struct task *task, const struct call *call)
{
    struct ipc_object *found;
    int err = ipc_find_key(&message_queues, &task->caller.creds, call->arg[0], call->arg[1], &found);
    if (err || found)
        return err ? err : found->id;
    return message_queue_create(&task->caller.creds, call->arg[0], call->arg[1]);
}

static void release_queue(void *queue)
{
    message_queue_put(queue);
}

/* A call that waits keeps its queue, to learn of its removal. */
static long wait_for(struct task *task, struct message_queue *queue, uint32_t events)
{
    queue->references += !task->state.data;
    task->state.data = queue;
    task->state.release = release_queue;
    return task_wait(task, &queue->waiters, events, -ERESTARTNOHAND);
}

static int find_queue(struct task *task, int id, int access, struct message_queue **out)
{
    *out = task->state.data ?: message_queue_of(ipc_find(&message_queues, id));
    if (!*out || (*out)->removed)
        return *out ? -EIDRM : -EINVAL;
    return ipc_check_access(&(*out)->object, &task->caller.creds, access);
}

long sys_msgsnd(struct task *task, const struct call *call)
{
    size_t size = call->arg[2];
    if (size > tunables.max_message_bytes)
        return -EINVAL;
    AUTO_FREE struct queued_message *message = memory_alloc_raw(sizeof(*message) + size);
    if (!message)
        return -ENOMEM;
    message->size = size;
    if (task_read(task, call->arg[1], &message->type, sizeof(message->type) + size))
        return -EFAULT;
    struct message_queue *queue;
    int err = message->type < 1 ? -EINVAL : find_queue(task, call->arg[0], W_OK, &queue);
    if (err)
        return err;
    if (!message_queue_has_room(queue, size))
        return call->arg[3] & IPC_NOWAIT ? -EAGAIN : wait_for(task, queue, EVENTS_WRITABLE);
    message_queue_add(queue, message, task->process->pid);
    message = NULL;
    return 0;
}

long sys_msgrcv(struct task *task, const struct call *call)
{
    size_t room = call->arg[2];
    int flags = call->arg[4];
    if (room > SSIZE_MAX || (flags & MSG_COPY && (flags & MSG_EXCEPT || !(flags & IPC_NOWAIT))))
        return -EINVAL;
    struct message_queue *queue;
    int err = find_queue(task, call->arg[0], R_OK, &queue);
    if (err)
        return err;
    struct queued_message *message = message_queue_select(queue, (long)call->arg[3], flags);
    if (!message)
        return flags & IPC_NOWAIT ? -ENOMSG : wait_for(task, queue, EVENTS_READABLE);
    if (message->size > room && !(flags & MSG_NOERROR))
        return -E2BIG;
    if (message->size > room && flags & MSG_COPY)
        return -EINVAL;
    size_t size = MIN(message->size, room);
    err = task_write(task, call->arg[1], &message->type, sizeof(message->type) + size);
    /* As on Linux, a bad buffer loses the message. */
    if (!(flags & MSG_COPY))
        message_queue_consume(queue, message, task->process->pid);
    return err ? err : (long)size;
}

/* Returns the highest index that MSG_STAT takes. */
static long put_overview(struct task *task, int command, guest_address to)
{
    /* Linux itself uses none of the other figures. */
    struct msginfo info = {.msgmax = (int)tunables.max_message_bytes,
                           .msgmnb = (int)tunables.max_queue_bytes,
                           .msgmni = (int)tunables.max_message_queues,
                           .msgssz = 16,
                           .msgseg = UINT16_MAX};
    if (command == IPC_INFO) {
        info.msgpool = 512000;
        info.msgmap = info.msgtql = 16384;
    } else {
        list_for_each (queue, &message_queues.objects, struct message_queue, object.link) {
            info.msgpool++;
            info.msgmap += (int)queue->count;
            info.msgtql += (int)queue->bytes;
        }
    }
    return task_write(task, to, &info, sizeof(info)) ?: ipc_highest_index(&message_queues);
}

static int put_status(struct task *task, const struct message_queue *queue, guest_address to)
{
    struct msqid_ds status = {
        .msg_perm = queue->object.permissions,
        .msg_stime = queue->sent,
        .msg_rtime = queue->received,
        .msg_ctime = queue->object.changed,
        .msg_cbytes = queue->bytes,
        .msg_qnum = queue->count,
        .msg_qbytes = queue->max_bytes,
        .msg_lspid = queue->last_sender,
        .msg_lrpid = queue->last_receiver,
    };
    return task_write(task, to, &status, sizeof(status));
}

static int set_status(struct message_queue *queue, const struct creds *creds, const struct msqid_ds *wanted)
{
    if (wanted->msg_qbytes > tunables.max_queue_bytes && !creds_capable(creds, CAP_SYS_RESOURCE))
        return -EPERM;
    int err = ipc_set(&queue->object, creds, &wanted->msg_perm);
    if (err)
        return err;
    queue->max_bytes = wanted->msg_qbytes;
    /* Those who wait may have gained room, or lost their permission. */
    wait_queue_wake(&queue->waiters, EVENTS_ALL);
    return 0;
}

long sys_msgctl(struct task *task, const struct call *call)
{
    const struct creds *creds = &task->caller.creds;
    int id = call->arg[0], command = call->arg[1];
    if (id < 0)
        return -EINVAL;
    if (command == IPC_INFO || command == MSG_INFO)
        return put_overview(task, command, call->arg[2]);
    struct msqid_ds wanted;
    if (command == IPC_SET && task_read(task, call->arg[2], &wanted, sizeof(wanted)))
        return -EFAULT;
    bool by_index = command == MSG_STAT || command == MSG_STAT_ANY;
    struct message_queue *queue =
        message_queue_of(by_index ? ipc_at(&message_queues, id) : ipc_find(&message_queues, id));
    if (!queue)
        return -EINVAL;
    if (command == IPC_SET)
        return set_status(queue, creds, &wanted);
    if (command == IPC_STAT || by_index) {
        int err = command == MSG_STAT_ANY ? 0 : ipc_check_access(&queue->object, creds, R_OK);
        err = err ?: put_status(task, queue, call->arg[2]);
        return err || !by_index ? err : queue->object.id;
    }
    int err = command == IPC_RMID ? ipc_check_owner(&queue->object, creds) : -EINVAL;
    if (!err)
        message_queue_remove(queue);
    return err;
}
