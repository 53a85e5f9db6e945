/* For tests of calls that csbx lets a busy thread answer by itself. */
#pragma once

#include <sched.h>

#include "tests/abi/support.h"

#define REPEATS 300

/* Often enough for the answer to be kept. */
#define OFTEN(...) \
    for (int repeat = 0; repeat < REPEATS; repeat++) \
    __VA_ARGS__

/* Orders two processes with no call that the sentry would see. */
static inline void await_turn(const int *turn, int wanted)
{
    for (int64_t start = clock_now(); __atomic_load_n(turn, __ATOMIC_ACQUIRE) != wanted; sched_yield())
        CHECK(clock_now() - start < TIMEOUT_SECONDS * SECOND);
}

/* Runs `before`, and then the rest in another process that is there already. */
#define THEN_ANOTHER(before, ...) \
    do { \
        int *turn = shared_memory(sizeof(*turn)); \
        block_signal(SIGCHLD); \
        if (!CHECK_OK(fork())) { \
            __atomic_store_n(turn, 1, __ATOMIC_RELEASE); \
            await_turn(turn, 2); \
            __VA_ARGS__; \
            __atomic_store_n(turn, 3, __ATOMIC_RELEASE); \
            _exit(0); \
        } \
        await_turn(turn, 1); \
        before; \
        __atomic_store_n(turn, 2, __ATOMIC_RELEASE); \
        await_turn(turn, 3); \
    } while (0)
