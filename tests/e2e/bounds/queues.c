/* Message queues and AIO contexts. */
#include <mqueue.h>
#include <sys/msg.h>
#include <sys/syscall.h>

#include "reach.h"

static struct {
    long type;
    char text[8 * KIB];
} message = {.type = 1};

KIND(message_queues)
{
    return msgget(IPC_PRIVATE, 0600);
}

KIND(messages)
{
    return msgsnd(msgget(1, IPC_CREAT | 0600), &message, 0, IPC_NOWAIT);
}

KIND(message_bytes)
{
    int id = msgget(IPC_PRIVATE, 0600);
    return id < 0 ? id : msgsnd(id, &message, sizeof(message.text), IPC_NOWAIT);
}

KIND(posix_queues)
{
    char name[16];
    snprintf(name, sizeof(name), "/%d", step);
    return mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1});
}

KIND(posix_messages)
{
    return mq_send(mq_open("/queue", O_RDWR | O_CREAT | O_NONBLOCK, 0600, NULL), "", 0, 0);
}

KIND(aio_contexts)
{
    return (int)syscall(SYS_io_setup, 1, &(unsigned long){0});
}

/* A step is 1,024 of them. */
KIND(aio_events)
{
    return (int)syscall(SYS_io_setup, 1024, &(unsigned long){0});
}
