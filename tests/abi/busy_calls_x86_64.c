/* What a program can see of its registers around a call that it has made many times. */
#include <asm/prctl.h>
#include <ucontext.h>

#include "tests/abi/support.h"

#define HOT 1000
#define TRAP_FLAG 0x100

extern const char program_start[] __asm__("__executable_start"), program_end[] __asm__("etext");

/* Neither form of call site may touch the stack, or any register but rax, rcx and r11. */
#define CHECK_SITE(code) \
    do { \
        register long r8 __asm__("r8") = 8, r9 __asm__("r9") = 9, r10 __asm__("r10") = 10, \
                         r12 __asm__("r12") = 12, r13 __asm__("r13") = 13, r14 __asm__("r14") = 14; \
        long rax = SYS_write, rbx = 3, rdi = CLOSED_FD, rdx = 4; \
        const char *text = "text", *rsi = text; \
        double vector = 1.5; \
        __asm__ volatile("mov %%rsp, %%r15; xor %%esp, %%esp;" code "; mov %%r15, %%rsp" \
                         : "+a"(rax), "+b"(rbx), "+D"(rdi), "+S"(rsi), "+d"(rdx), "+r"(r8), "+r"(r9), \
                           "+r"(r10), "+r"(r12), "+r"(r13), "+r"(r14), "+x"(vector) \
                         : \
                         : "rcx", "r11", "r15", "memory"); \
        CHECK(rax == -EBADF && rbx == 3 && rdi == CLOSED_FD && rsi == text && rdx == 4 && r8 == 8 && \
              r9 == 9 && r10 == 10 && r12 == 12 && r13 == 13 && r14 == 14 && vector == 1.5); \
    } while (0)

__attribute__((noinline)) static void call_through_both_forms(int times)
{
    for (int i = 0; i < times; i++) {
        CHECK_SITE("syscall; cmp $-4096, %%rax");
        CHECK_SITE("nop; mov $1, %%eax; syscall; nop");
    }
}

static void check_place(int signal, siginfo_t *info, void *context)
{
    const char *place = (const char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    CHECK(place >= program_start && place < program_end);
    caught[signal]++;
}

static void watch_place(int signal)
{
    struct sigaction action = {.sa_sigaction = check_place, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK_OK(sigaltstack(&(stack_t){.ss_sp = scratch, .ss_size = sizeof(scratch)}, NULL));
    CHECK_OK(sigaction(signal, &action, NULL));
}

TEST(registers_survive_and_handlers_see_only_the_programs_own_code)
{
    watch_place(SIGALRM);
    tick_every(SECOND / 5000);
    while (caught[SIGALRM] < 1500)
        call_through_both_forms(HOT);
}

/* Carry, parity, adjust, zero, sign, direction and overflow. */
#define PROGRAM_FLAGS 0xcd5UL

/* As on Linux, the call leaves the flags alone, a copy of them in r11, and the next instruction's address in
 * rcx. */
__attribute__((noinline)) static void call_with_flags(unsigned long flags)
{
    register unsigned long r11 __asm__("r11");
    unsigned long rcx, next, after;
    long result;
    char byte;
    __asm__ volatile("lea -128(%%rsp), %%rsp; push %[flags]; popf; nop; mov %[call], %%eax; syscall;"
                     "1: pushf; pop %[after]; cld; lea 128(%%rsp), %%rsp; lea 1b(%%rip), %[next]"
                     : "=&a"(result), "=&c"(rcx), "=&r"(r11), [after] "=&r"(after), [next] "=&r"(next)
                     : [flags] "r"(flags), [call] "i"(SYS_readlink), "D"("."), "S"(&byte), "d"(1)
                     : "memory", "cc");
    CHECK(result == -EINVAL && rcx == next && (r11 & PROGRAM_FLAGS) == flags);
    CHECK_EQ(after & PROGRAM_FLAGS, flags);
}

TEST(a_call_keeps_the_flags_and_sets_rcx_and_r11_also_under_a_storm_of_signals)
{
    watch_place(SIGALRM);
    tick_every(SECOND / 5000);
    for (unsigned long turn = 0; turn < 4 * HOT || caught[SIGALRM] < 1000; turn++)
        call_with_flags(turn & PROGRAM_FLAGS);
}

TEST(a_program_can_step_through_its_own_calls)
{
    alarm(TIMEOUT_SECONDS);
    watch_place(SIGTRAP);
    call_through_both_forms(HOT);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    call_through_both_forms(1);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~TRAP_FLAG);
    CHECK(caught[SIGTRAP] > 10);
}

static void keep_own_segment(void)
{
    static const long own[] = {42};
    long seen;
    CHECK_OK(syscall(SYS_arch_prctl, ARCH_SET_GS, own));
    call_through_both_forms(HOT);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
    CHECK_EQ(seen, 42);
    IN_CHILD(CHECK_OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &seen)), CHECK_EQ(seen, own));
}

TEST(a_program_keeps_the_gs_base_that_it_sets)
{
    IN_CHILD(keep_own_segment());
    call_through_both_forms(HOT);
    keep_own_segment();
}
