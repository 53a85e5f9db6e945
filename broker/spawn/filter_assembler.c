#include "broker/spawn/filter_assembler.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an argument's low half comes first");

/* A jump's target while its entry is being assembled: the first instruction after that entry. */
#define MISMATCH UINT8_MAX
#define PROGRAM_INIT BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter))

/* A range of call numbers, which ends where the next span starts. Without entries, `action` decides. */
struct span {
    uint32_t first, action;
    const struct filter_entry *entries;
    size_t count;
};

static size_t length_of(const struct buffer *program)
{
    return program->size / sizeof(struct sock_filter);
}

static void emit(struct buffer *program, uint16_t code, uint32_t operand)
{
    buffer_append(program, &(struct sock_filter)BPF_STMT(code, operand), sizeof(struct sock_filter));
}

static void emit_jump(struct buffer *program, uint16_t comparison, uint32_t operand, uint8_t yes, uint8_t no)
{
    buffer_append(program, &(struct sock_filter)BPF_JUMP(BPF_JMP | comparison | BPF_K, operand, yes, no),
                  sizeof(struct sock_filter));
}

static void emit_load(struct buffer *program, size_t offset)
{
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static void emit_word_test(struct buffer *program, size_t offset, uint32_t mask, uint32_t value)
{
    if (!mask)
        return;
    emit_load(program, offset);
    if (mask != UINT32_MAX)
        emit(program, BPF_ALU | BPF_AND | BPF_K, mask);
    emit_jump(program, BPF_JEQ, value & mask, 0, MISMATCH);
}

/* Goes on to the next instruction if the test holds. BPF compares 32 bits at a time, so the high half first.
 */
static void emit_test(struct buffer *program, const struct scmp_arg_cmp *test)
{
    size_t low = offsetof(struct seccomp_data, args) + test->arg * sizeof(uint64_t),
           high = low + sizeof(uint32_t);
    bool masked = test->op == SCMP_CMP_MASKED_EQ;
    uint64_t mask = masked ? test->datum_a : UINT64_MAX, value = masked ? test->datum_b : test->datum_a;
    uint32_t high_value = (uint32_t)(value >> 32), low_value = (uint32_t)value;
    if (masked || test->op == SCMP_CMP_EQ) {
        emit_word_test(program, high, (uint32_t)(mask >> 32), high_value);
        emit_word_test(program, low, (uint32_t)mask, low_value);
        return;
    }
    emit_load(program, high);
    if (test->op == SCMP_CMP_NE) {
        emit_jump(program, BPF_JEQ, high_value, 0, 2);
        emit_load(program, low);
        emit_jump(program, BPF_JEQ, low_value, MISMATCH, 0);
        return;
    }
    bool wants_above = test->op == SCMP_CMP_GT || test->op == SCMP_CMP_GE;
    uint16_t is_above = test->op == SCMP_CMP_GT || test->op == SCMP_CMP_LE ? BPF_JGT : BPF_JGE;
    emit_jump(program, BPF_JGT, high_value, wants_above ? 3 : MISMATCH, 0);
    emit_jump(program, BPF_JEQ, high_value, 0, wants_above ? MISMATCH : 2);
    emit_load(program, low);
    emit_jump(program, is_above, low_value, wants_above ? 0 : MISMATCH, wants_above ? MISMATCH : 0);
}

static void emit_entry(struct buffer *program, const struct filter_entry *entry)
{
    size_t start = length_of(program);
    for (size_t i = 0; i < ARRAY_SIZE(entry->tests) && entry->tests[i].op; i++)
        emit_test(program, &entry->tests[i]);
    emit(program, BPF_RET | BPF_K, entry->action);
    struct sock_filter *code = (struct sock_filter *)(void *)program->data;
    for (size_t at = start, end = length_of(program); at < end; at++) {
        uint8_t to_end = (uint8_t)(end - at - 1);
        code[at].jt = code[at].jt == MISMATCH ? to_end : code[at].jt;
        code[at].jf = code[at].jf == MISMATCH ? to_end : code[at].jf;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a binary search, so about ten deep */
static void emit_search(struct buffer *program, const struct span *spans, size_t count)
{
    if (count == 1) {
        for (size_t i = 0; i < spans->count; i++)
            emit_entry(program, &spans->entries[i]);
        emit(program, BPF_RET | BPF_K, spans->action);
        return;
    }
    size_t half = count / 2;
    AUTO_BUFFER struct buffer lower = PROGRAM_INIT;
    emit_search(&lower, spans, half);
    /* A conditional jump skips at most 255 instructions. */
    if (length_of(&lower) <= UINT8_MAX) {
        emit_jump(program, BPF_JGE, spans[half].first, (uint8_t)length_of(&lower), 0);
    } else {
        emit_jump(program, BPF_JGE, spans[half].first, 0, 1);
        emit(program, BPF_JMP | BPF_JA, (uint32_t)length_of(&lower));
    }
    buffer_append(program, lower.data, lower.size);
    program->failed |= lower.failed;
    emit_search(program, spans + half, count - half);
}

/* Merges neighbours that only have the same action. */
static void add_span(struct buffer *spans, struct span span)
{
    const struct span *last =
        spans->size ? (const struct span *)(void *)(spans->data + spans->size) - 1 : NULL;
    if (!last || last->count || span.count || last->action != span.action)
        buffer_append(spans, &span, sizeof(span));
}

/* The last span covers all higher numbers, those of x32 included. */
static void find_spans(const struct filter_entry *entries, size_t count, struct filter_defaults defaults,
                       struct buffer *spans)
{
    uint32_t next = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct filter_entry *entry = &entries[first];
        while (end < count && entries[end].number == entry->number)
            end++;
        if (entry->number > next)
            add_span(spans, (struct span){.first = next, .action = defaults.other_calls});
        add_span(spans, entry->tests[0].op
                            ? (struct span){entry->number, defaults.other_arguments, entry, end - first}
                            : (struct span){.first = entry->number, .action = entry->action});
        next = entry->number + 1;
    }
    add_span(spans, (struct span){.first = next, .action = defaults.other_calls});
}

static int compare_numbers(const void *left, const void *right)
{
    const struct filter_entry *first = left, *second = right;
    return (first->number > second->number) - (first->number < second->number);
}

int filter_assemble(struct buffer *entries, struct filter_defaults defaults, struct buffer *program)
{
    AUTO_BUFFER struct buffer spans = BUFFER_INIT(MIB);
    size_t count = entries->size / sizeof(struct filter_entry);
    if (entries->failed)
        return -ENOMEM;
    qsort(entries->data, count, sizeof(struct filter_entry), compare_numbers);
    find_spans((const struct filter_entry *)(void *)entries->data, count, defaults, &spans);
    if (spans.failed)
        return -ENOMEM;
    emit_load(program, offsetof(struct seccomp_data, arch));
    emit_jump(program, BPF_JEQ, seccomp_arch_native(), 1, 0);
    emit(program, BPF_RET | BPF_K, defaults.other_calls);
    emit_load(program, offsetof(struct seccomp_data, nr));
    emit_search(program, (const struct span *)(void *)spans.data, spans.size / sizeof(struct span));
    return program->failed ? -ENOMEM : 0;
}
