#include "sentry/syscalls/socket_control.h"

#include "sentry/net/unix/rights.h"

struct passed_files {
    struct file *files[RIGHTS_MAX_AT_ONCE];
    size_t count;
};

static int import_files(struct task *task, struct reader numbers, struct passed_files *passed)
{
    if (numbers.size / sizeof(int) > RIGHTS_MAX_AT_ONCE - passed->count)
        return -EINVAL;
    for (int fd; reader_copy(&numbers, &fd, sizeof(fd));) {
        const struct fd_entry *entry = fd_table_entry(task->files, fd);
        if (!entry)
            return -EBADF;
        passed->files[passed->count++] = entry->file;
    }
    return 0;
}

static bool may_claim(const struct creds *creds, const struct ids *ids, uint32_t id, int capability)
{
    return id == ids->real || id == ids->effective || id == ids->saved || creds_capable(creds, capability);
}

static int import_credentials(struct task *task, struct reader data, struct ucred *out)
{
    const struct creds *creds = &task->caller.creds;
    if (data.size != sizeof(*out))
        return -EINVAL;
    reader_copy(&data, out, sizeof(*out));
    if (out->uid == (uid_t)-1 || out->gid == (gid_t)-1)
        return -EINVAL;
    if ((out->pid != task->caller.pid && !creds_capable(creds, CAP_SYS_ADMIN)) ||
        !may_claim(creds, &creds->user, out->uid, CAP_SETUID) ||
        !may_claim(creds, &creds->group, out->gid, CAP_SETGID))
        return -EPERM;
    return process_find(out->pid) ? 0 : -ESRCH;
}

int socket_control_import(struct task *task, const struct socket *socket, struct socket_message *message)
{
    struct passed_files passed;
    passed.count = 0;
    struct reader control = message->control;
    struct control_item item;
    int more;
    while ((more = control_next(&control, &item)) > 0) {
        if (item.level != SOL_SOCKET)
            continue;
        if (item.type != SCM_RIGHTS && item.type != SCM_CREDENTIALS)
            return -EINVAL;
        if (socket->family != AF_UNIX)
            continue;
        message->sender_given |= item.type == SCM_CREDENTIALS;
        int err = item.type == SCM_RIGHTS ? import_files(task, item.data, &passed)
                                          : import_credentials(task, item.data, &message->sender);
        if (err)
            return err;
    }
    return more || !passed.count ? more : rights_create(passed.files, passed.count, &message->rights);
}

void socket_control_export(struct task *task, struct socket_message *message)
{
    const struct rights *rights = message->rights;
    if (!rights)
        return;
    size_t room = message->ancillary.limit - message->ancillary.size, count = 0;
    int numbers[RIGHTS_MAX_AT_ONCE];
    for (; count < rights->count && CMSG_LEN((count + 1) * sizeof(int)) <= room; count++) {
        numbers[count] = task_install(task, rights->files[count], message->flags & MSG_CMSG_CLOEXEC);
        if (numbers[count] < 0)
            break;
    }
    if (count)
        socket_message_add(message, SOL_SOCKET, SCM_RIGHTS, numbers, count * sizeof(int));
    if (count < rights->count)
        message->result_flags |= MSG_CTRUNC;
}
