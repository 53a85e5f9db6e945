/*
 * Classic BPF, as seccomp filters and socket filters use it: a verifier and an interpreter. What a program
 * may load is its user's business. Linux: bpf_check_classic() in net/core/filter.c.
 */
#pragma once

#include <linux/filter.h>

#include "base/macros.h"

struct bpf_input {
    uint32_t length; /* for BPF_LEN */
    /* Loads 1, 2 or 4 bytes. Returning false ends the program with 0. */
    bool (*load)(const struct bpf_input *input, uint32_t offset, size_t size, uint32_t *out);
    const void *context;
};

/*
 * Whether the program has 1 to BPF_MAXINSNS known instructions, stays within them, ends with a return, and
 * reads no scratch word that it may not have written.
 */
bool bpf_is_valid(const struct sock_filter *code, size_t count);

/* The program's result. A division by zero gives 0, as on Linux, and so does straying if it is not valid. */
uint32_t bpf_interpret(const struct sock_filter *code, size_t count, const struct bpf_input *input);
