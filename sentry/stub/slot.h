/*
 * A slot: memory that one guest thread shares with the sentry, through which it makes calls with no help from
 * the host, much like an io_uring of one entry with SQPOLL. The thread's slot base register points at it
 * (sentry/arch/registers.h).
 *
 * The stub fills in a call, copies the call's input into the slot's two windows (protocol/slot_shape.h), and
 * sets SLOT_ASKED. If the sentry is polling, the stub waits for its answer: it spins, or yields the processor
 * that the two share. Otherwise the stub notifies: it makes the real call, which tells the sentry to look at
 * the slot. Last, it copies out what the sentry wrote.
 *
 * Some calls the stub answers by itself, from the stub cache: data and permissions that the sentry has put
 * into the slot with earlier answers. One kind is the lookup: a call that only asks about a name, such as
 * stat or readlink.
 *
 * The guest can write all of this at any time. The sentry reads each field once, and trusts none.
 */
#pragma once

#include <stdbool.h>

#include "protocol/slot_shape.h"
#include "sentry/arch/machine.h"

#define SLOT_CALL_NUMBERS 440
#define SLOT_SMALL_BYTES 1024
#define SLOT_LARGE_BYTES (128 * 1024)
#define SLOT_AHEAD_BYTES (32 * 1024)
#define SLOT_LOOKUPS 256
#define SLOT_LOOKUP_ARGUMENTS 5
#define SLOT_ANSWERS 64

enum slot_state {
    SLOT_FILLING,
    SLOT_ASKED,
    SLOT_WAITING, /* the call is blocked, but another thread is likely to unblock it soon */
    SLOT_ANSWERED,
    SLOT_ANSWERED_NOTIFY, /* but a signal is on its way: the stub notifies, so as to take it first */
    SLOT_NOTIFY,          /* the stub must notify: the call has to sleep, or needs its notification */
    SLOT_DONE,            /* answered from the stub cache */
};

/*
 * The bits of `cache`: which calls the stub may answer, and which it has answered. Above them are the file
 * position of `reading_fd`, as an offset into `ahead`, and the number of calls in `posted`.
 */
#define SLOT_MAY_CLOSE 1U /* `latest_fd`, as the next */
#define SLOT_MAY_STAT 2U
#define SLOT_MAY_PREAD 4U /* `reading_fd`, as the next */
#define SLOT_MAY_READ 8U
#define SLOT_MAY_USE_FACTS 16U
#define SLOT_MAY_POST 32U
#define SLOT_MAY_ANY 63U
#define SLOT_HAS_CLOSED 64U
#define SLOT_HAS_READ 128U
#define SLOT_SECOND_COUNTS 256U /* which of `read_counts` is valid */
#define SLOT_POSITION_SHIFT 9
#define SLOT_POSTED_SHIFT 25

static inline uint32_t slot_position_in(uint32_t cache)
{
    return (cache & ((1U << SLOT_POSTED_SHIFT) - 1)) >> SLOT_POSITION_SHIFT;
}

/* The reads that the stub has answered since the sentry last set `cache`. */
struct slot_read_counts {
    uint64_t calls, bytes;
};

/* What only the thread's own calls change. A set of descriptors has a bit for each of the lowest. */
#define SLOT_KNOWN_FDS 64
struct slot_facts {
    uint64_t advisable_fds; /* on which fadvise succeeds */
    uint64_t synced_fds;    /* on which fsync has nothing to do */
    uint32_t uid, euid, gid, egid;
};

/* What a descriptor is sure to take: writes of `room` bytes in all, and for a file at offsets up to `end`. */
struct slot_credit {
    uint32_t room, end;
};

/* The descriptors that have a credit (sentry/kernel/credits.h). */
struct slot_credited {
    uint64_t streams, sockets; /* the second are among the first */
    uint64_t files, owned_files, chownable_files;
    uint64_t files_until; /* by the cycle counter */
    /* A pipe whose next bytes are in `peeked`, or -1. */
    int32_t peeked_fd;
    uint32_t peeked_start, peeked_end;
};

/* What the stub may post (sentry/kernel/posting.h). A descriptor is -1 if there is none. */
#define SLOT_EPOLL_FDS 1024
struct slot_postable {
    struct slot_credited credited;
    int32_t lock_fd, epoll_fd;
    uint64_t members[SLOT_EPOLL_FDS / 64];        /* descriptors that are in that set */
    uint64_t former_members[SLOT_EPOLL_FDS / 64]; /* and those that can be added to it */
};

#define SLOT_POSTED_CALLS 64
#define SLOT_POSTED_BYTES (64 * 1024)
#define SLOT_PEEKED_BYTES (64 * 1024)

/* A posted call. `number` is that of the system call, which tells what `values` holds. */
struct slot_posted {
    uint16_t number;
    int16_t operation; /* of epoll_ctl, or the lock's type */
    int32_t fd;
    uint32_t bytes_start, bytes_end; /* what it writes, in `posted_bytes` */
    uint32_t peeked_end;             /* how far `peeked` has been read after it */
    /*
     * fcntl: the first and last byte. epoll_ctl: the events and the data. pwrite: the offset. fchmod: the
     * mode. fchown: the ids. utimensat: the seconds and nanoseconds of both times.
     */
    int64_t values[4];
};

/* A cached lookup and its answer. Only the stub writes these. */
struct slot_answer {
    uint64_t generation;
    uint64_t values[SLOT_LOOKUP_ARGUMENTS];
    uint16_t number, name_size, output_size;
    int16_t result;
    char name_and_output[448];
};

/* Where the sentry polls, and which stubs may wait for it. All zero if it does not poll this slot. */
struct slot_listener {
    _Alignas(uint32_t) uint16_t processor;
    bool serves_here, serves_elsewhere;
};

struct slot {
    /* The stub changes both in one step. */
    union {
        struct {
            uint32_t state, cache;
        };
        uint64_t state_and_cache;
    };
    int64_t result;
    uint32_t covered[SLOT_WINDOWS]; /* how much of each window's memory the slot stands in for */
    uint32_t written[SLOT_WINDOWS]; /* how much the stub is to copy out */
    uint32_t processor;             /* on which the thread made the call */
    uint32_t repeats_lookup;        /* the thread has lately made the same lookup */
    int32_t latest_fd, reading_fd;
    uint64_t answer_generation; /* of the present call's answer, or 0 if the stub may not keep it */

    _Alignas(64) struct slot_registers registers;
    _Alignas(64) struct slot_listener listener;
    uint32_t timeout;  /* cycles to wait for a polling sentry */
    uint32_t may_copy; /* whether the stub may touch memory that can fault */
    struct slot_shape shapes[SLOT_CALL_NUMBERS];

    /* A cached item is valid while its generation equals this one. The first is 1. */
    _Alignas(64) uint64_t generation;
    uint64_t ahead_generation;
    uint64_t ahead_start;
    uint32_t ahead_size, ahead_ends_file;
    struct slot_read_counts read_counts[2];
    _Alignas(64) struct slot_facts facts;
    uint64_t status_generation;
    char status[MACHINE_STAT_BYTES];
    _Alignas(64) uint32_t recent_output; /* a decaying maximum of the sizes of results */

    _Alignas(PAGE_BYTES) char stack[1024];
    char small[SLOT_SMALL_BYTES];
    /* In mid-page, since some processors copy slowly between places at nearly the same offset in a page. */
    char large[SLOT_LARGE_BYTES];
    char ahead[SLOT_AHEAD_BYTES];
    uint16_t lookups[SLOT_LOOKUPS]; /* hashes of the latest lookups */
    struct slot_postable postable;
    struct slot_credit credits[SLOT_KNOWN_FDS]; /* the stub takes off what it uses */
    struct slot_posted posted[SLOT_POSTED_CALLS];
    _Alignas(64) char posted_bytes[SLOT_POSTED_BYTES];
    char peeked[SLOT_PEEKED_BYTES];
    _Alignas(PAGE_BYTES) struct slot_answer answers[SLOT_ANSWERS];
};

_Static_assert(SLOT_FILLING == 0 && offsetof(struct slot, state) == MACHINE_SLOT_STATE_AT &&
                   offsetof(struct slot, result) == MACHINE_SLOT_RESULT_AT &&
                   offsetof(struct slot, registers) == MACHINE_SLOT_REGISTERS_AT &&
                   offsetof(struct slot, small) == MACHINE_SLOT_STACK_TOP_AT,
               "what the stub's entry code expects");

static inline char *slot_window_data(struct slot *slot, int window)
{
    return window ? slot->large : slot->small;
}

static inline uint32_t slot_window_room(int window)
{
    return window ? SLOT_LARGE_BYTES : SLOT_SMALL_BYTES;
}
