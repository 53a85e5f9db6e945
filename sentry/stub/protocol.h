/*
 * How the sentry has the stub load a program. The stub is the only program that the host ever executes for a
 * guest, and does the mapping that Linux's load_elf_binary() would.
 *
 * The sentry has parsed the ELF files. The stub starts with a `stub_plan` at its stack pointer, maps the
 * segments that it lists, and makes room for the program's stack. It then passes a `stub_report` to the call
 * MACHINE_STUB_REPORT_CALL. The sentry writes the stack and returns its address, and the stub jumps to the
 * program.
 */
#pragma once

#include <stdint.h>

#define STUB_MAX_SEGMENTS 32

/* The images, whose index is also the descriptor by which the stub maps them. */
enum {
    STUB_PROGRAM,
    STUB_INTERPRETER,
    STUB_IMAGES,
};

/* Addresses are the file's own, before the load bias. */
struct stub_segment {
    uint64_t address, offset;
    uint64_t file_bytes, memory_bytes;
    uint64_t protection;
};

struct stub_image {
    uint64_t segment_count; /* zero if there is no such image */
    uint64_t relocatable;
    uint64_t start, end, alignment; /* of all the segments, in whole pages */
    uint64_t entry;
    struct stub_segment segments[STUB_MAX_SEGMENTS];
};

struct stub_plan {
    /* What the sentry will write just below this plan: a multiple of 16. The entry code needs it first. */
    uint64_t stack_bytes;
    uint64_t executable_stack;
    struct stub_image images[STUB_IMAGES];
};

/* Where the stub is mapped, for the fast path. For `entry` and `saved`, see sentry/arch/stub.h. */
struct stub_resident {
    uint64_t start, end;
    uint64_t entry, saved;
};

struct stub_report {
    uint64_t bias[STUB_IMAGES];
    struct stub_resident resident;
};
