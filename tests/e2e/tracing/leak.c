/* Allocates in a second thread while a third is busy with calls. With an argument, it loses the memory. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile kept;

static void *allocate(void *unused)
{
    kept = malloc(77);
    return unused;
}

static void *keep_busy(void *unused)
{
    for (;;)
        lseek(STDIN_FILENO, 0, SEEK_CUR);
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t busy, allocator;
    pthread_create(&busy, NULL, keep_busy, NULL);
    pthread_create(&allocator, NULL, allocate, NULL);
    pthread_join(allocator, NULL);
    usleep(50000);
    if (arguments[1])
        kept = NULL;
    return 0;
}
