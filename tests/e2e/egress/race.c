/*
 * Connects and sends 100,000 times while a second thread flips the address between an allowed server and a
 * forbidden one. Prints how many calls succeeded and how many were refused.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define CALLS 100000
#define CALLS_PER_CONNECTION 200
#define FLIPS_PER_REST 50001
#define ALLOWED 0xcb007101   /* 203.0.113.1 */
#define FORBIDDEN 0xcb007102 /* 203.0.113.2 */

static struct sockaddr_in target = {.sin_family = AF_INET};

static void *flip(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        __atomic_store_n(&target.sin_addr.s_addr, htonl(turn % 2 ? ALLOWED : FORBIDDEN), __ATOMIC_RELAXED);
        /* The sentry and the broker need the processor too. */
        if (turn % FLIPS_PER_REST == 0)
            usleep(50);
    }
    return NULL;
}

static int connect_once(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int error = connect(fd, (struct sockaddr *)&target, sizeof(target)) ? errno : 0;
    close(fd);
    return error;
}

int main(void)
{
    pthread_t flipper;
    target.sin_port = htons(7);
    target.sin_addr.s_addr = htonl(ALLOWED);
    int datagrams = socket(AF_INET, SOCK_DGRAM, 0), passed = 0, refused = 0;
    if (pthread_create(&flipper, NULL, flip, NULL))
        return 1;
    for (int i = 0; i < CALLS; i++) {
        int error;
        if (i % CALLS_PER_CONNECTION)
            error = sendto(datagrams, "", 0, 0, (struct sockaddr *)&target, sizeof(target)) ? errno : 0;
        else
            error = connect_once();
        passed += !error;
        refused += error == EACCES;
    }
    printf("%d %d\n", passed, refused);
    return 0;
}
