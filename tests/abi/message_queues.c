/* Message queues, System V's and POSIX's. Every test removes what it makes. */
#include "tests/abi/support.h"

#include <mqueue.h>
#include <sys/msg.h>

struct message {
    long type;
    char text[8193];
};

static int make_queue(void)
{
    return CHECK_OK(msgget(IPC_PRIVATE, 0600));
}

static int send_typed(int id, long type, const char *text, int flags)
{
    struct message message = {.type = type};
    return msgsnd(id, &message, (size_t)sprintf(message.text, "%s", text), flags);
}

static const char *receive_typed(int id, long type, int flags)
{
    static struct message message;
    message.text[CHECK_OK(msgrcv(id, &message, 100, type, flags))] = '\0';
    return message.text;
}

static struct msqid_ds queue_status(int id)
{
    struct msqid_ds status;
    CHECK_OK(msgctl(id, IPC_STAT, &status));
    return status;
}

TEST(system_v_messages_are_selected_by_type)
{
    int id = make_queue();
    const char *texts[] = {"three", "two", "one", "five", "one again"};
    const long types[] = {3, 2, 1, 5, 1};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        CHECK_OK(send_typed(id, types[i], texts[i], 0));
    struct msqid_ds status = queue_status(id);
    CHECK(status.msg_qnum == 5 && status.msg_cbytes == 24 && status.msg_lspid == getpid());
    CHECK_STR(receive_typed(id, -4, 0), "one");
    CHECK_STR(receive_typed(id, 5, 0), "five");
    CHECK_STR(receive_typed(id, 3, MSG_EXCEPT), "two");
    CHECK_ERRNO(msgrcv(id, scratch, 100, 7, IPC_NOWAIT), ENOMSG);
    CHECK_STR(receive_typed(id, 0, 0), "three");
    CHECK_ERRNO(msgrcv(id, scratch, 2, 0, 0), E2BIG);
    CHECK_EQ(msgrcv(id, scratch, 2, 0, MSG_NOERROR), 2);
    CHECK_EQ(queue_status(id).msg_qnum, 0);
    CHECK_OK(msgctl(id, IPC_RMID, NULL));
}

TEST(system_v_queues_refuse_bad_requests)
{
    key_t key = 0x5c000000 | getpid();
    CHECK_ERRNO(msgget(key, 0), ENOENT);
    int id = CHECK_OK(msgget(key, IPC_CREAT | 0600));
    CHECK_EQ(msgget(key, 0), id);
    CHECK_ERRNO(msgget(key, IPC_CREAT | IPC_EXCL), EEXIST);
    CHECK_ERRNO(send_typed(id, 0, "", 0), EINVAL);
    CHECK_ERRNO(msgsnd(id, &(struct message){.type = 1}, INT_MAX, 0), EINVAL);
    CHECK_ERRNO(msgsnd(id, bad_address, 1, 0), EFAULT);
    CHECK_ERRNO(msgrcv(id, scratch, SIZE_MAX, 0, 0), EINVAL);
    CHECK_ERRNO(msgctl(id, 99, (void *)scratch), EINVAL);
    char line[32];
    sprintf(line, "%10d %10d   600 ", key, id);
    CHECK(strstr(contents("/proc/sysvipc/msg"), line));
    CHECK_OK(msgctl(id, IPC_RMID, NULL));
    CHECK_ERRNO(send_typed(id, 1, "", 0), EINVAL);
}

TEST(a_system_v_queue_is_closed_to_other_users)
{
    need_root();
    int id = make_queue();
    IN_CHILD(become(USER); CHECK_ERRNO(send_typed(id, 1, "", 0), EACCES);
             CHECK_ERRNO(msgrcv(id, scratch, 1, 0, 0), EACCES);
             CHECK_ERRNO(msgctl(id, IPC_RMID, NULL), EPERM));
    CHECK_OK(msgctl(id, IPC_RMID, NULL));
}

TEST(system_v_senders_and_receivers_wait_for_each_other_until_a_signal)
{
    int id = make_queue();
    struct msqid_ds status = queue_status(id);
    status.msg_qbytes = 4;
    CHECK_OK(msgctl(id, IPC_SET, &status));
    CHECK_OK(send_typed(id, 1, "full", 0));
    CHECK_ERRNO(send_typed(id, 2, "more", IPC_NOWAIT), EAGAIN);
    pid_t child = SPAWN(CHECK_OK(send_typed(id, 2, "more", 0)));
    linger();
    CHECK_STR(receive_typed(id, 1, 0), "full");
    CHECK_STR(receive_typed(id, 2, 0), "more");
    CHECK_EQ(outcome(child), 0);

    child = SPAWN(CHECK(msgrcv(id, scratch, 1, 0, 0) < 0 && (errno == EIDRM || errno == EINVAL)));
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(20 * MILLISECOND);
    CHECK_ERRNO(msgrcv(id, scratch, 1, 0, 0), EINTR);
    tick_every(0);
    CHECK_OK(msgctl(id, IPC_RMID, NULL));
    CHECK_EQ(outcome(child), 0);
}

static const char *own_name(void)
{
    static char name[32];
    if (!*name)
        sprintf(name, "/csbx-abi-%d", getpid());
    return name;
}

/* It has room for three messages of 16 bytes, and no name. */
static mqd_t make_posix_queue(void)
{
    mqd_t queue = CHECK_OK(mq_open(own_name(), O_RDWR | O_CREAT | O_EXCL, 0600,
                                   &(struct mq_attr){.mq_maxmsg = 3, .mq_msgsize = 16}));
    CHECK_OK(mq_unlink(own_name()));
    return queue;
}

static const char *receive_next(mqd_t queue)
{
    static char text[17];
    text[CHECK_OK(mq_receive(queue, text, 16, NULL))] = '\0';
    return text;
}

TEST(posix_messages_come_by_priority_and_poll_tells_of_them)
{
    mqd_t queue = make_posix_queue();
    CHECK_EQ(fcntl(queue, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(events_now(queue, POLLIN | POLLOUT), POLLOUT);
    CHECK_OK(mq_send(queue, "low", 3, 1));
    CHECK_OK(mq_send(queue, "high", 4, 9));
    CHECK_OK(mq_send(queue, "later", 5, 9));
    CHECK_EQ(events_now(queue, POLLIN | POLLOUT), POLLIN);
    CHECK_STR(read_text(queue, 100), "QSIZE:12         NOTIFY:0     SIGNO:0     NOTIFY_PID:0     \n");
    CHECK_ERRNO(mq_timedsend(queue, "", 0, 0, &(struct timespec){.tv_sec = 1}), ETIMEDOUT);
    pid_t child = SPAWN(CHECK_OK(mq_send(queue, "last", 4, 0)));
    linger();
    unsigned priority;
    CHECK(mq_receive(queue, scratch, 16, &priority) == 4 && priority == 9);
    CHECK_STR(receive_next(queue), "later");
    CHECK_STR(receive_next(queue), "low");
    CHECK_STR(receive_next(queue), "last");
    CHECK_EQ(outcome(child), 0);

    struct timespec soon = time_to_timespec(clock_read(CLOCK_REALTIME) + 20 * MILLISECOND);
    CHECK_ERRNO(mq_timedreceive(queue, scratch, 16, NULL, &soon), ETIMEDOUT);
    struct mq_attr before;
    CHECK_OK(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_NONBLOCK}, &before));
    CHECK(!before.mq_flags && before.mq_maxmsg == 3 && before.mq_msgsize == 16 && !before.mq_curmsgs);
    CHECK_ERRNO(mq_receive(queue, scratch, 16, NULL), EAGAIN);
}

TEST(posix_queues_refuse_bad_requests)
{
    mqd_t queue = make_posix_queue();
    CHECK_ERRNO(mq_open(own_name(), O_RDONLY), ENOENT);
    CHECK_ERRNO(mq_open("/a/b", O_RDONLY), EACCES);
    CHECK_ERRNO(
        mq_open(own_name(), O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = -1, .mq_msgsize = 1}),
        EINVAL);
    CHECK_ERRNO(mq_send(queue, scratch, 17, 0), EMSGSIZE);
    CHECK_ERRNO(mq_send(queue, "", 0, 32768), EINVAL);
    CHECK_ERRNO(mq_send(make_pipe(0).writer, "", 0, 0), EBADF);
    CHECK_ERRNO(mq_receive(queue, scratch, 15, NULL), EMSGSIZE);
    CHECK_ERRNO(mq_timedreceive(queue, scratch, 16, NULL, &(struct timespec){0, -1}), EINVAL);
    CHECK_ERRNO(mq_notify(queue, &(struct sigevent){.sigev_notify = 77}), EINVAL);
    CHECK_ERRNO(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_APPEND}, NULL), EINVAL);
    set_limit(RLIMIT_MSGQUEUE, 100);
    CHECK_ERRNO(mq_open(own_name(), O_RDWR | O_CREAT, 0600, NULL), EMFILE);
}

TEST(a_message_in_an_empty_posix_queue_signals_once)
{
    mqd_t queue = make_posix_queue();
    const struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value = {42}};
    block_signal(SIGUSR1);
    CHECK_OK(mq_notify(queue, &event));
    CHECK_ERRNO(mq_notify(queue, &event), EBUSY);
    pid_t child = SPAWN(CHECK_OK(close(dup(queue))); CHECK_OK(mq_send(queue, "x", 1, 0)));
    siginfo_t info = take_signal(SIGUSR1);
    CHECK(info.si_code == SI_MESGQ && info.si_pid == child && info.si_value.sival_int == 42);
    CHECK_EQ(outcome(child), 0);

    CHECK_OK(mq_notify(queue, &event));
    CHECK_OK(mq_send(queue, "y", 1, 0));
    CHECK(!is_pending(SIGUSR1));
    CHECK_OK(close(dup(queue)));
    CHECK_OK(mq_notify(queue, &event));
}

static void post_gate(union sigval value)
{
    post(*(struct pipe *)value.sival_ptr);
}

TEST(a_posix_queue_can_notify_by_a_thread)
{
    mqd_t queue = make_posix_queue();
    struct pipe gate = make_pipe(0);
    CHECK_OK(mq_notify(queue, &(struct sigevent){.sigev_notify = SIGEV_THREAD,
                                                 .sigev_notify_function = post_gate,
                                                 .sigev_value.sival_ptr = &gate}));
    CHECK_OK(mq_send(queue, "x", 1, 0));
    await(gate);
}
