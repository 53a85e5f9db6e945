#include "sentry/kernel/worker.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/kernel/call.h"

#define WORKERS 2
#define STACK_BYTES (64 * KIB)

/* One host call on a descriptor. */
struct job {
    struct worker_job base;
    int (*flush)(int fd); /* NULL only to close it */
    int fd;
    long outcome;
    /* These are the event loop's alone. */
    struct task *task; /* NULL once the task has stopped waiting */
    bool done;
};

/* Pointers to jobs travel through these two pipes. */
static int requests[2], completions[2];
static struct loop_watch completion_watch;
static sem_t started;

static void *work(void *unused)
{
    sem_post(&started);
    for (struct worker_job *job; read(requests[0], &job, sizeof(job)) == sizeof(job);) {
        job->run(job);
        fd_write_all(completions[1], &job, sizeof(job));
    }
    return NULL;
}

static void on_completion(struct loop_watch *watch, uint32_t events)
{
    struct worker_job *job;
    if (read(completions[0], &job, sizeof(job)) == sizeof(job))
        job->finish(job);
}

int worker_queue(struct worker_job *job)
{
    return fd_write_all(requests[1], &job, sizeof(job)) ? -ENOMEM : 0;
}

int workers_start(void)
{
    if (pipe2(requests, O_CLOEXEC) || pipe2(completions, O_CLOEXEC) ||
        fcntl(requests[1], F_SETFL, O_NONBLOCK))
        return -errno;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int err = 0;
    sem_init(&started, 0, 0);
    for (int i = 0; !err && i < WORKERS; i++)
        err = -pthread_create(&(pthread_t){0}, &attributes, work, NULL);
    pthread_attr_destroy(&attributes);
    completion_watch = (struct loop_watch){completions[0], on_completion};
    return err ? err : loop_add(&completion_watch, EPOLLIN);
}

void workers_await_start(void)
{
    for (int i = 0; i < WORKERS; i++)
        TEMP_FAILURE_RETRY(sem_wait(&started));
}

static void release_job(void *data)
{
    struct job *job = data;
    job->task = NULL;
    if (job->done)
        memory_free(job);
}

static void run_job(struct worker_job *base)
{
    struct job *job = container_of(base, struct job, base);
    job->outcome = job->flush ? errno_result(job->flush(job->fd)) : 0;
    fd_close(&job->fd);
}

static void finish_job(struct worker_job *base)
{
    struct job *job = container_of(base, struct job, base);
    job->done = true;
    if (job->task)
        call_wake(job->task);
    else
        memory_free(job);
}

/* On failure closes `fd` and returns NULL. */
static struct job *start_job(struct task *task, int (*flush)(int fd), int fd)
{
    struct job *job =
        memory_copy(&(struct job){{run_job, finish_job}, flush, fd, .task = task}, sizeof(*job));
    if (job && !worker_queue(&job->base))
        return job;
    fd_close(&fd);
    memory_free(job);
    return NULL;
}

void worker_close(int fd)
{
    start_job(NULL, NULL, fd);
}

long worker_submit(struct task *task, int (*flush)(int fd), int fd)
{
    struct job *job = start_job(task, flush, fd);
    if (!job)
        return -ENOMEM;
    if (worker_was_submitted(task))
        release_job(task->state.data);
    task->state.data = job;
    task->state.release = release_job;
    return CALL_UNINTERRUPTIBLE;
}

bool worker_was_submitted(const struct task *task)
{
    return task->state.release == release_job;
}

long worker_result(const struct task *task)
{
    const struct job *job = task->state.data;
    return job->done ? job->outcome : CALL_UNINTERRUPTIBLE;
}
