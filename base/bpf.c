#include "base/bpf.h"

#include <string.h>

#define WORD_BITS 32

struct machine {
    uint32_t a, x, scratch[BPF_MEMWORDS];
};

static bool is_valid_arithmetic(struct sock_filter now)
{
    int operation = BPF_OP(now.code);
    if (operation == BPF_NEG || operation > BPF_XOR)
        return now.code == (BPF_ALU | BPF_NEG);
    if (BPF_SRC(now.code) == BPF_X)
        return true;
    if (operation == BPF_LSH || operation == BPF_RSH)
        return now.k < WORD_BITS;
    return now.k || (operation != BPF_DIV && operation != BPF_MOD);
}

/* `following` instructions come after this one. */
static bool is_valid_instruction(struct sock_filter now, size_t following)
{
    switch (now.code) {
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
    case BPF_ST:
    case BPF_STX:
        return now.k < BPF_MEMWORDS;
    case BPF_JMP | BPF_JA:
        return now.k < following;
    case BPF_LD | BPF_IMM:
    case BPF_LDX | BPF_IMM:
    case BPF_LD | BPF_LEN:
    case BPF_LDX | BPF_LEN:
    case BPF_LDX | BPF_B | BPF_MSH:
    case BPF_MISC | BPF_TAX:
    case BPF_MISC | BPF_TXA:
    case BPF_RET | BPF_K:
    case BPF_RET | BPF_A:
        return true;
    default:
        break;
    }
    if (now.code > UINT8_MAX)
        return false;
    if (BPF_CLASS(now.code) == BPF_LD)
        return (BPF_MODE(now.code) == BPF_ABS || BPF_MODE(now.code) == BPF_IND) &&
               BPF_SIZE(now.code) <= BPF_B;
    if (BPF_CLASS(now.code) == BPF_JMP)
        return BPF_OP(now.code) >= BPF_JEQ && BPF_OP(now.code) <= BPF_JSET && MAX(now.jt, now.jf) < following;
    return BPF_CLASS(now.code) == BPF_ALU && is_valid_arithmetic(now);
}

/* Jumps only go forward, so one pass finds the words that every path to an instruction has written. */
static bool writes_before_reading(const struct sock_filter *code, size_t count)
{
    uint16_t written_by_jumps[BPF_MAXINSNS], written = 0;
    memset(written_by_jumps, 0xff, count * sizeof(*written_by_jumps));
    for (size_t at = 0; at < count; at++) {
        struct sock_filter now = code[at];
        written &= written_by_jumps[at];
        if (now.code == BPF_ST || now.code == BPF_STX) {
            written |= 1U << now.k;
        } else if (now.code == (BPF_LD | BPF_MEM) || now.code == (BPF_LDX | BPF_MEM)) {
            if (!(written & 1U << now.k))
                return false;
        } else if (BPF_CLASS(now.code) == BPF_JMP) {
            bool always = BPF_OP(now.code) == BPF_JA;
            written_by_jumps[at + 1 + (always ? now.k : now.jt)] &= written;
            written_by_jumps[at + 1 + (always ? now.k : now.jf)] &= written;
            written = UINT16_MAX;
        }
    }
    return true;
}

bool bpf_is_valid(const struct sock_filter *code, size_t count)
{
    if (!count || count > BPF_MAXINSNS)
        return false;
    for (size_t at = 0; at < count; at++)
        if (!is_valid_instruction(code[at], count - at - 1))
            return false;
    return BPF_CLASS(code[count - 1].code) == BPF_RET && writes_before_reading(code, count);
}

static bool load(struct machine *machine, struct sock_filter now, const struct bpf_input *input)
{
    uint32_t *to = BPF_CLASS(now.code) == BPF_LD ? &machine->a : &machine->x;
    size_t size = BPF_SIZE(now.code) == BPF_W ? 4 : BPF_SIZE(now.code) == BPF_H ? 2 : 1;
    switch (BPF_MODE(now.code)) {
    case BPF_IMM:
        *to = now.k;
        return true;
    case BPF_LEN:
        *to = input->length;
        return true;
    case BPF_MEM:
        *to = machine->scratch[now.k % BPF_MEMWORDS];
        return true;
    case BPF_MSH:
        if (!input->load(input, now.k, 1, to))
            return false;
        *to = (*to & 0xf) * 4;
        return true;
    default:
        return input->load(input, now.k + (BPF_MODE(now.code) == BPF_IND ? machine->x : 0), size, to);
    }
}

static uint32_t calculate(int operation, uint32_t a, uint32_t operand)
{
    switch (operation) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return a / operand;
    case BPF_MOD:
        return a % operand;
    case BPF_OR:
        return a | operand;
    case BPF_AND:
        return a & operand;
    case BPF_XOR:
        return a ^ operand;
    case BPF_LSH:
        return a << operand % WORD_BITS;
    case BPF_RSH:
        return a >> operand % WORD_BITS;
    default:
        return -a;
    }
}

static uint32_t jump_distance(struct sock_filter now, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(now.code)) {
    case BPF_JEQ:
        return a == operand ? now.jt : now.jf;
    case BPF_JGT:
        return a > operand ? now.jt : now.jf;
    case BPF_JGE:
        return a >= operand ? now.jt : now.jf;
    case BPF_JSET:
        return a & operand ? now.jt : now.jf;
    default:
        return now.k;
    }
}

uint32_t bpf_interpret(const struct sock_filter *code, size_t count, const struct bpf_input *input)
{
    struct machine machine = {0};
    for (uint64_t at = 0; at < count; at++) {
        struct sock_filter now = code[at];
        uint32_t operand = BPF_SRC(now.code) == BPF_X ? machine.x : now.k;
        switch (BPF_CLASS(now.code)) {
        case BPF_LD:
        case BPF_LDX:
            if (!load(&machine, now, input))
                return 0;
            break;
        case BPF_ST:
        case BPF_STX:
            machine.scratch[now.k % BPF_MEMWORDS] = now.code == BPF_ST ? machine.a : machine.x;
            break;
        case BPF_ALU:
            if (!operand && (BPF_OP(now.code) == BPF_DIV || BPF_OP(now.code) == BPF_MOD))
                return 0;
            machine.a = calculate(BPF_OP(now.code), machine.a, operand);
            break;
        case BPF_JMP:
            at += jump_distance(now, machine.a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(now.code) == BPF_A ? machine.a : now.k;
        default:
            machine.a = machine.x = BPF_MISCOP(now.code) == BPF_TAX ? machine.a : machine.x;
        }
    }
    return 0;
}
