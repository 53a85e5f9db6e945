/* A program to debug. Its argument picks what it does. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 3
/* Enough calls for the fast path to have rewritten their site. */
#define WARM_UP_CALLS 20000

static volatile int total, stay = 1;
static pthread_barrier_t all_started;

static int add(int amount)
{
    total += amount;
    return total;
}

static void *work(void *unused)
{
    pthread_barrier_wait(&all_started);
    add(1);
    return unused;
}

static void run_threads(void)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_started, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void run_child(void)
{
    if (!fork()) {
        add(7);
        execl("/bin/sh", "sh", "-c", "exit 3", NULL);
    }
    wait(NULL);
}

/* Prints its pid once it is warm, and goes on until a debugger clears `stay`. */
static void keep_busy(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    alarm(120);
    for (long calls = 0; stay; calls++) {
        lseek(STDIN_FILENO, 0, SEEK_CUR);
        if (calls == WARM_UP_CALLS)
            dprintf(STDOUT_FILENO, "%d\n", getpid());
    }
    puts("= released");
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    if (!strcmp(mode, "threads")) {
        run_threads();
    } else if (!strcmp(mode, "fork")) {
        run_child();
    } else if (!strcmp(mode, "busy")) {
        keep_busy();
    } else {
        add(20);
        add(22);
    }
    return 0;
}
