#include "sentry/kernel/exec/stack.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "sentry/arch/machine.h"

#define RANDOM_BYTES 16
#define WORD sizeof(uint64_t)
#define AUXV_WORDS ARRAY_SIZE(((struct image *)NULL)->auxv)

/* What only the host can tell a program. The last two describe its rseq support. */
static const uint64_t inherited_types[] = {AT_SYSINFO_EHDR, AT_MINSIGSTKSZ, AT_HWCAP, AT_HWCAP2,
                                           AT_PAGESZ,       AT_CLKTCK,      27,       28};

/* From the lowest address up: the vectors, then these. */
struct layout {
    guest_address random, machine, arguments, environment, name;
};

static size_t strings_bytes(const struct exec_plan *plan)
{
    return RANDOM_BYTES + sizeof(MACHINE_NAME) + plan->arguments.bytes.size + plan->environment.bytes.size +
           strlen(plan->name) + 1 + WORD;
}

size_t exec_stack_bytes(const struct exec_plan *plan)
{
    size_t words = 1 + plan->arguments.count + 1 + plan->environment.count + 1 + AUXV_WORDS;
    return ROUND_UP(words * WORD + strings_bytes(plan), 16);
}

int exec_stack_reserve(struct exec_plan *plan)
{
    plan->stack = BUFFER_INIT(exec_stack_bytes(plan));
    if (!buffer_extend(&plan->stack, plan->stack.limit))
        return -ENOMEM;
    buffer_truncate(&plan->stack, 0);
    return 0;
}

static void add_auxv(struct image *image, uint64_t type, uint64_t value)
{
    size_t at = image->auxv_bytes / WORD;
    if (at + 2 > AUXV_WORDS)
        return;
    image->auxv[at] = type;
    image->auxv[at + 1] = value;
    image->auxv_bytes += 2 * WORD;
}

/* The stub's own stack has a count, that many arguments, two null pointers, and then the host's vector. */
static int inherit_auxv(struct guest_memory *memory, guest_address host_stack, struct image *image)
{
    uint64_t count, host[AUXV_WORDS] = {0};
    if (guest_read(memory, host_stack, &count, WORD))
        return -EFAULT;
    struct guest_range range = {host_stack + (count + 3) * WORD, sizeof(host)};
    if (memory->copy(memory, FROM_GUEST, (struct iovec){host, sizeof(host)}, &range, 1) < 0)
        return -EFAULT;
    for (size_t at = 0; at < AUXV_WORDS && host[at] != AT_NULL; at += 2)
        for (size_t i = 0; i < ARRAY_SIZE(inherited_types); i++)
            if (host[at] == inherited_types[i])
                add_auxv(image, host[at], host[at + 1]);
    return 0;
}

static void complete_auxv(const struct exec_plan *plan, const struct stub_report *report,
                          const struct layout *layout, struct image *image)
{
    const struct elf *program = &plan->elves[STUB_PROGRAM];
    const uint64_t pairs[][2] = {
        {AT_PHDR, report->bias[STUB_PROGRAM] + program->headers_address},
        {AT_PHENT, sizeof(Elf64_Phdr)},
        {AT_PHNUM, program->header_count},
        {AT_BASE, report->bias[STUB_INTERPRETER]},
        {AT_FLAGS, 0},
        {AT_ENTRY, report->bias[STUB_PROGRAM] + program->image.entry},
        {AT_UID, plan->creds.user.real},
        {AT_EUID, plan->creds.user.effective},
        {AT_GID, plan->creds.group.real},
        {AT_EGID, plan->creds.group.effective},
        {AT_SECURE, plan->secure},
        {AT_RANDOM, layout->random},
        {AT_EXECFN, layout->name},
        {AT_PLATFORM, layout->machine},
        {AT_NULL, 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
        add_auxv(image, pairs[i][0], pairs[i][1]);
}

static void append_pointers(struct buffer *stack, const struct string_list *list, guest_address strings)
{
    for (size_t at = 0; at < list->bytes.size; at += strlen(list->bytes.data + at) + 1)
        buffer_append(stack, &(uint64_t){strings + at}, WORD);
    buffer_extend(stack, WORD);
}

long exec_stack_write(struct guest_memory *memory, struct exec_plan *plan, const struct stub_report *report,
                      struct image *image)
{
    guest_address start = plan->stack_top - exec_stack_bytes(plan);
    struct layout layout = {.random = plan->stack_top - strings_bytes(plan)};
    layout.machine = layout.random + RANDOM_BYTES;
    layout.arguments = layout.machine + sizeof(MACHINE_NAME);
    layout.environment = layout.arguments + plan->arguments.bytes.size;
    layout.name = layout.environment + plan->environment.bytes.size;

    char random[RANDOM_BYTES];
    if (getrandom(random, sizeof(random), 0) != sizeof(random) ||
        inherit_auxv(memory, plan->host_stack, image))
        return -EFAULT;
    complete_auxv(plan, report, &layout, image);
    image->arguments = (struct guest_range){layout.arguments, plan->arguments.bytes.size};
    image->environment = (struct guest_range){layout.environment, plan->environment.bytes.size};

    struct buffer *stack = &plan->stack;
    buffer_append(stack, &(uint64_t){plan->arguments.count}, WORD);
    append_pointers(stack, &plan->arguments, layout.arguments);
    append_pointers(stack, &plan->environment, layout.environment);
    buffer_append(stack, image->auxv, image->auxv_bytes);
    buffer_extend(stack, layout.random - start - stack->size);
    buffer_append(stack, random, sizeof(random));
    buffer_append(stack, MACHINE_NAME, sizeof(MACHINE_NAME));
    buffer_append(stack, plan->arguments.bytes.data, plan->arguments.bytes.size);
    buffer_append(stack, plan->environment.bytes.data, plan->environment.bytes.size);
    buffer_append(stack, plan->name, strlen(plan->name));
    buffer_extend(stack, 1 + WORD);
    int err = stack->failed ? -ENOMEM : guest_write(memory, start, stack->data, stack->size);
    return err ? err : (long)start;
}
