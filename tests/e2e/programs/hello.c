/* Uses what a loader must get right: arguments, the auxiliary vector, data, bss and thread-local storage. */
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>

static int data = 40, bss[100000];
static _Thread_local int local = 2;

static void *add(void *result)
{
    *(int *)result = data++ + bss[99999]++ + local++;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int sum = 0;
    if (pthread_create(&thread, NULL, add, &sum) || pthread_join(thread, NULL))
        return 1;
    printf("%s %d, local %d, page %lu\n", argv[argc - 1], sum, local, getauxval(AT_PAGESZ));
    return 0;
}
