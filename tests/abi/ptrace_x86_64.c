/* ptrace: registers, single steps, breakpoints, and the code that a tracer finds. */
#include <elf.h>
#include <sched.h>
#include <sys/user.h>

#include "tests/abi/ptrace.h"

#define EXITED(code) (-W_EXITCODE(code, 0))
#define DEBUG_REGISTER(number) offsetof(struct user, u_debugreg[number])
#define XMM0_AT 160

static volatile long word;

/* A call site of a form that the fast path rewrites. */
long site_call(long number, long a, long b, long c);
extern const char site_instruction[], site_end[];
__asm__(".text\n"
        ".balign 64\n"
        "site_call:\n"
        "    mov %rdi, %rax\n"
        "    mov %rsi, %rdi\n"
        "    mov %rdx, %rsi\n"
        "    mov %rcx, %rdx\n"
        "site_instruction:\n"
        "    syscall\n"
        "    cmp $-4096, %rax\n"
        "site_end:\n"
        "    ret\n");

static struct user_regs_struct registers_of(pid_t tid)
{
    struct user_regs_struct registers;
    CHECK_OK(TRACE(GETREGS, tid, 0, &registers));
    return registers;
}

#define SET_REGISTER(tid, name, value) CHECK_OK(TRACE(POKEUSER, tid, offsetof(struct user, regs.name), value))

TEST(a_tracer_replaces_skips_and_emulates_calls)
{
    pid_t child = TRACED(
        0, CHECK_EQ(site_call(SYS_getuid, 0, 0, 0), getppid()); CHECK_EQ(site_call(SYS_exit, 1, 0, 0), 5);
        CHECK_EQ(site_call(SYS_getgid, 0, 0, 0), 6); _exit((int)site_call(SYS_exit_group, 1, 0, 0)));
    run_to_call(child, SYS_getuid);
    CHECK_EQ(registers_of(child).rax, -ENOSYS);
    SET_REGISTER(child, orig_rax, SYS_getppid);
    run_to_call(child, SYS_exit);
    SET_REGISTER(child, orig_rax, -1);
    CHECK_EQ(finish_call(child), -ENOSYS);
    SET_REGISTER(child, rax, 5);
    run_to_call(child, SYS_getgid);
    finish_call(child);
    CHECK_EQ(registers_of(child).orig_rax, SYS_getgid);
    SET_REGISTER(child, rax, 6);
    CHECK_EQ(resume(PTRACE_SYSEMU, child, 0), CALL_STOP);
    SET_REGISTER(child, rax, 7);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EXITED(7));
}

TEST(a_call_that_a_tracer_sets_is_judged_as_any_other)
{
    need_root();
    put_file("secret", "text", 0);
    become(USER);
    CHECK_OK(prctl(PR_SET_DUMPABLE, 1L));
    pid_t child = TRACED(0, for (;;) site_call(SYS_getppid, 0, 0, 0));
    const long calls[][3] = {
        {SYS_open, (long)"secret", -EACCES}, {SYS_clone, CLONE_NEWNET, -EPERM}, {SYS_close, 255, -EBADF}};
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        run_to_call(child, SYS_getppid);
        SET_REGISTER(child, orig_rax, calls[i][0]);
        SET_REGISTER(child, rdi, calls[i][1]);
        CHECK_EQ(finish_call(child), calls[i][2]);
    }
    kill_and_reap(child);
}

TEST(malformed_registers_are_refused_and_leave_the_tracee_alive)
{
    pid_t child = TRACED(0, _exit(7));
    struct user_regs_struct registers = registers_of(child);
    registers.cs = 0;
    CHECK_ERRNO(TRACE(SETREGS, child, 0, &registers), EIO);
    CHECK_ERRNO(TRACE(SETREGS, child, 0, bad_address), EFAULT);
    CHECK_ERRNO(TRACE(GETREGSET, child, NT_PRSTATUS, &((struct iovec){scratch, 7})), EINVAL);
    CHECK_ERRNO(TRACE(GETREGSET, child, 0x7777, &((struct iovec){scratch, 8})), EINVAL);
    CHECK_ERRNO(TRACE(PEEKUSER, child, 3, scratch), EIO);
    CHECK_ERRNO(TRACE(POKEUSER, child, sizeof(struct user), 0), EIO);
    CHECK_ERRNO(TRACE(POKEUSER, child, DEBUG_REGISTER(0), -4096L), EINVAL);
    memset(scratch, 0xff, 64 * KIB);
    CHECK_ERRNO(TRACE(SETFPREGS, child, 0, scratch), EINVAL);
    CHECK_ERRNO(TRACE(SETREGSET, child, NT_X86_XSTATE, &((struct iovec){scratch, 64 * KIB})), EINVAL);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EXITED(7));
}

static void exit_with_xmm0(void)
{
    long value = 41;
    __asm__ volatile("movq %0, %%xmm0; int3; movq %%xmm0, %0" : "+r"(value) : : "xmm0");
    _exit((int)value);
}

TEST(a_tracer_reads_and_sets_vector_registers)
{
    pid_t child = TRACED(0, exit_with_xmm0());
    struct user_fpregs_struct legacy;
    struct iovec extended = {scratch, MIB};
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGTRAP);
    CHECK_OK(TRACE(GETFPREGS, child, 0, &legacy));
    CHECK_EQ(legacy.xmm_space[0], 41);
    CHECK_OK(TRACE(GETREGSET, child, NT_X86_XSTATE, &extended));
    CHECK(extended.iov_len > sizeof(legacy) && extended.iov_len < MIB && scratch[XMM0_AT] == 41);
    scratch[XMM0_AT]++;
    CHECK_OK(TRACE(SETREGSET, child, NT_X86_XSTATE, &extended));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EXITED(42));
}

/* Leaves the tracee before the call instruction of site_call(). */
static void run_to_site(pid_t tid)
{
    long code = peek(tid, site_instruction);
    CHECK_OK(TRACE(POKETEXT, tid, site_instruction, (code & ~0xffL) | 0xcc));
    CHECK_EQ(resume(PTRACE_CONT, tid, 0), SIGTRAP);
    CHECK_EQ(registers_of(tid).rip, site_instruction + 1);
    CHECK_OK(TRACE(POKETEXT, tid, site_instruction, code));
    SET_REGISTER(tid, rip, site_instruction);
}

TEST(a_single_step_takes_one_instruction_even_if_that_is_a_call)
{
    struct pipe gate = make_pipe(0);
    pid_t child = TRACED(0, site_call(SYS_getppid, 0, 0, 0); site_call(SYS_kill, getpid(), 0, 0);
                         site_call(SYS_read, gate.reader, (long)scratch, 1));
    const long results[] = {getpid(), 0, 1};
    for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
        run_to_site(child);
        CHECK_OK(TRACE(SINGLESTEP, child, 0, 0));
        if (results[i] == 1 && i) {
            linger();
            post(gate);
        }
        CHECK_EQ(next_stop(child), SIGTRAP);
        CHECK_EQ(registers_of(child).rip, site_instruction + 2);
        CHECK_EQ(registers_of(child).rax, results[i]);
        CHECK_EQ(resume(PTRACE_SINGLESTEP, child, 0), SIGTRAP);
        CHECK_EQ(registers_of(child).rip, site_end);
    }
    CHECK_EQ(resume(PTRACE_CONT, child, 0), 0);
}

static void handler(int signal)
{
    _exit(7);
}

TEST(a_single_step_with_a_signal_ends_at_the_handler)
{
    pid_t child = TRACED(0, signal(SIGUSR1, handler); raise(SIGUSR1));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGUSR1);
    CHECK_EQ(resume(PTRACE_SINGLESTEP, child, SIGUSR1), SIGTRAP);
    CHECK_EQ(registers_of(child).rip, handler);
    CHECK_EQ(resume(PTRACE_CONT, child, 0), EXITED(7));
}

TEST(a_hardware_watchpoint_stops_after_a_write)
{
    const long first_enabled_for_writes_of_8_bytes = 0x90001;
    pid_t child = TRACED(0, word = 41; word = 42);
    long hits;
    CHECK_OK(TRACE(POKEUSER, child, DEBUG_REGISTER(0), &word));
    CHECK_OK(TRACE(POKEUSER, child, DEBUG_REGISTER(7), first_enabled_for_writes_of_8_bytes));
    CHECK_EQ(resume(PTRACE_CONT, child, 0), SIGTRAP);
    CHECK_OK(TRACE(PEEKUSER, child, DEBUG_REGISTER(6), &hits));
    CHECK(hits & 1 && peek(child, &word) == 41);
    kill_and_reap(child);
}

static volatile long *calls_made;

static void make_calls_for_ever(void)
{
    for (long user = getuid();; ++*calls_made)
        CHECK_EQ(site_call(SYS_getuid, 0, 0, 0), user);
}

TEST(a_busy_process_is_found_in_its_own_code)
{
    calls_made = shared_memory(sizeof(*calls_made));
    long code;
    memcpy(&code, site_instruction, sizeof(code));
    for (int round = 0; round < 8; round++) {
        *calls_made = 0;
        pid_t child = SPAWN(if (round % 2) start_thread(make_calls_for_ever); make_calls_for_ever());
        WAIT_UNTIL(*calls_made > 2000);
        CHECK_OK(TRACE(SEIZE, child, 0, PTRACE_O_TRACESYSGOOD));
        long found = 0;
        CHECK_EQ(process_vm_readv(child, &(struct iovec){&found, 8}, 1,
                                  &(struct iovec){(void *)site_instruction, 8}, 1, 0),
                 8);
        CHECK_EQ(found, code);
        CHECK_OK(TRACE(INTERRUPT, child, 0, 0));
        CHECK_EQ(next_stop(child), EVENT_STOP(STOP));
        for (int step = 0; step < 40; step++) {
            extern const char program_start[] __asm__("__ehdr_start"), program_end[] __asm__("__etext");
            struct user_regs_struct registers = registers_of(child);
            CHECK(registers.rip >= (uintptr_t)program_start && registers.rip < (uintptr_t)program_end &&
                  !registers.gs_base);
            CHECK_EQ(resume(PTRACE_SINGLESTEP, child, 0), SIGTRAP);
        }
        run_to_call(child, SYS_getuid);
        CHECK_EQ(call_info(child).instruction_pointer, site_instruction + 2);
        CHECK_EQ(finish_call(child), getuid());
        CHECK_OK(TRACE(DETACH, child, 0, 0));
        long before = *calls_made;
        WAIT_UNTIL(*calls_made > before + 200);
        kill_and_reap(child);
    }
}
