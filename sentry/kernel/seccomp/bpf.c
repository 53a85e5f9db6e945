#include "sentry/kernel/seccomp/bpf.h"

#include <linux/filter.h>
#include <string.h>

uint32_t bpf_run(const struct buffer *program, const struct seccomp_data *data)
{
    const struct sock_filter *code = (const void *)program->data;
    uint32_t value = 0;
    /* Jumps only go forward, so this ends. */
    for (uint64_t at = 0; at < program->size / sizeof(*code); at++) {
        const struct sock_filter *now = &code[at];
        switch (now->code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (now->k > sizeof(*data) - sizeof(value))
                return SECCOMP_RET_KILL_PROCESS;
            memcpy(&value, (const char *)data + now->k, sizeof(value));
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            value &= now->k;
            break;
        case BPF_JMP | BPF_JA:
            at += now->k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += value == now->k ? now->jt : now->jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += value > now->k ? now->jt : now->jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += value >= now->k ? now->jt : now->jf;
            break;
        case BPF_RET | BPF_K:
            return now->k;
        default:
            return SECCOMP_RET_KILL_PROCESS;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}
