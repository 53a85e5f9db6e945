/*
 * A slot: memory that one guest thread shares with the sentry, through which it makes calls with no help from
 * the host. The thread's GS base points at it.
 *
 * The stub fills in a call, copies in what the call's shape says that it reads, and asks. If the sentry is
 * listening on another processor, the stub spins until it answers. Otherwise the stub rings: it makes the
 * real call, which tells the sentry to look at the slot. Last, it copies out what the sentry wrote.
 *
 * Some calls the stub answers by itself, from grants that came with earlier answers.
 *
 * The guest can write all of this at any time. The sentry reads each field once, and believes none.
 */
#pragma once

#include "protocol/slot_shape.h"
#include "sentry/arch/machine.h"

#define SLOT_CALL_NUMBERS 336
#define SLOT_SMALL_BYTES 1024
#define SLOT_LARGE_BYTES (128 * 1024)
#define SLOT_AHEAD_BYTES (32 * 1024)
#define SLOT_LOOKUPS 256
#define SLOT_LOOKUP_ARGUMENTS 5
#define SLOT_ANSWERS 64

enum slot_state {
    SLOT_FILLING,
    SLOT_ASKED,
    SLOT_WAITING, /* and likely to be answered soon, by what another thread does */
    SLOT_ANSWERED,
    SLOT_ANSWERED_NOTIFY, /* but a signal is on its way, which ringing makes sure to meet first */
    SLOT_NOTIFY,          /* the call has to wait, or needs its notification */
    SLOT_DONE,            /* by the stub alone */
};

/* The grants for descriptors. Above them is the position of the one being read, within `ahead`. */
#define SLOT_MAY_CLOSE 1U
#define SLOT_MAY_STAT 2U
#define SLOT_MAY_PREAD 4U
#define SLOT_MAY_READ 8U
#define SLOT_MAY_ANY 15U
#define SLOT_HAS_CLOSED 16U
#define SLOT_HAS_READ 32U
#define SLOT_SECOND_COUNTS 64U /* which of `read_counts` is valid */
#define SLOT_POSITION_SHIFT 8

/* Of the reads that the stub has answered since the latest grant. */
struct slot_read_counts {
    uint64_t calls, bytes;
};

/* The stub's own note of a question and its answer. */
struct slot_answer {
    uint64_t generation;
    uint64_t values[SLOT_LOOKUP_ARGUMENTS];
    uint16_t number, name_size, output_size;
    int16_t result;
    char name_and_output[448];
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
    uint32_t processor;             /* that the thread asked on */
    uint32_t repeats_lookup;
    int32_t latest_fd, reading_fd;
    uint64_t answer_generation; /* of the present call's answer, or 0 if the stub may not keep it */

    _Alignas(64) struct slot_registers registers;
    _Alignas(64) uint32_t listener; /* the sentry's processor plus one, if it watches this slot */
    uint32_t timeout;               /* time stamp cycles to spin for */
    uint64_t listens_until;         /* the time stamp after which it will not look unless rung */
    uint32_t may_copy;              /* to and from the program's memory */
    struct slot_shape shapes[SLOT_CALL_NUMBERS];

    /* A grant holds while the slot stays in the era in which it was made. The first is 1. */
    _Alignas(64) uint64_t generation;
    uint64_t ahead_generation;
    uint64_t ahead_start;
    uint32_t ahead_size, ahead_ends_file;
    struct slot_read_counts read_counts[2];
    _Alignas(64) uint64_t status_generation;
    char status[MACHINE_STAT_BYTES];
    _Alignas(64) uint16_t questions[SLOT_LOOKUPS]; /* hashes of the latest */
    uint32_t recent_output;

    _Alignas(PAGE_BYTES) char stack[1024];
    char small[SLOT_SMALL_BYTES];
    /* In mid-page, since some processors copy slowly between places at nearly the same offset in a page. */
    char large[SLOT_LARGE_BYTES];
    char ahead[SLOT_AHEAD_BYTES];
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
