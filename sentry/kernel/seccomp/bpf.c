#include "sentry/kernel/seccomp/bpf.h"

#include <string.h>

#include "base/bpf.h"

static bool is_word_of_data(uint32_t offset, size_t size)
{
    return size == sizeof(uint32_t) && offset < sizeof(struct seccomp_data) && offset % size == 0;
}

static bool is_allowed(struct sock_filter instruction)
{
    int class = BPF_CLASS(instruction.code), mode = BPF_MODE(instruction.code);
    if (instruction.code == (BPF_LD | BPF_W | BPF_ABS))
        return is_word_of_data(instruction.k, sizeof(uint32_t));
    if (class == BPF_LD || class == BPF_LDX)
        return mode == BPF_IMM || mode == BPF_MEM || mode == BPF_LEN;
    return class != BPF_ALU || BPF_OP(instruction.code) != BPF_MOD;
}

bool bpf_is_valid_for_seccomp(const struct sock_filter *code, size_t count)
{
    for (size_t at = 0; at < count; at++)
        if (!is_allowed(code[at]))
            return false;
    return bpf_is_valid(code, count);
}

static bool load_word(const struct bpf_input *input, uint32_t offset, size_t size, uint32_t *out)
{
    if (!is_word_of_data(offset, size))
        return false;
    memcpy(out, (const char *)input->context + offset, size);
    return true;
}

uint32_t bpf_run_code(const struct sock_filter *code, size_t count, const struct seccomp_data *data)
{
    return bpf_interpret(code, count, &(struct bpf_input){sizeof(*data), load_word, data});
}

uint32_t bpf_run(const struct buffer *program, const struct seccomp_data *data)
{
    return bpf_run_code((const void *)program->data, program->size / sizeof(struct sock_filter), data);
}
