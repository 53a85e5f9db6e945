/*
 * The program that the spawner runs. It is a file of its own so that the spawner's children, which a broken
 * sentry can make at will, have neither the broker's memory nor a /proc/PID/exe that leads to the host's
 * csbx.
 */
#include <asm/unistd.h>
#include <elf.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/seccomp.h"
#include "broker/spawn/guest_filter.h"
#include "broker/spawn/spawn.h"
#include "protocol/guest_process.h"

#define LOAD_ADDRESS 0x400000
#define TEXT(macro) SPELL(macro)
#define SPELL(text) #text

/*
 * The file is this, the code, and the filter's instructions. The code finds the last three right before it.
 */
struct head {
    Elf64_Ehdr elf;
    Elf64_Phdr segment;
    char name[16];
    struct sock_fprog filter;
    uint64_t filter_flags;
};

/*
 * It names itself, installs the filter (or exits with the errno), and calls clone for ever with the last
 * result as the sixth argument. A child other than pid 1 stops ignoring SIGCHLD. Each starts a session and
 * calls execve with room on its stack, which is still all zeroes.
 */
extern const char spawner_code[], spawner_code_end[];
/* clang-format off */
#define CALL(name) "mov $" TEXT(__NR_##name) ", %eax; syscall\n"
__asm__(".pushsection .rodata\n"
        "spawner_code:\n"
        "    sub $(" TEXT(NEWBORN_ROOM_BYTES) " + 16), %rsp\n"
        "    mov $" TEXT(PR_SET_NAME) ", %edi; lea spawner_code - 40(%rip), %rsi;" CALL(prctl)
        "    mov $" TEXT(SECCOMP_SET_MODE_FILTER) ", %edi; mov spawner_code - 8(%rip), %rsi\n"
        "    lea spawner_code - 24(%rip), %rdx;" CALL(seccomp)
        "    mov %eax, %edi; neg %edi; jg 3f\n"

        "1:  mov %rax, %r9; mov $(" TEXT(CLONE_PARENT) " | " TEXT(SIGCHLD) "), %edi; xor %esi, %esi;" CALL(clone)
        "    test %rax, %rax; jnz 1b\n"

        "    xor %edx, %edx;" CALL(getpid)
        "    cmp $1, %eax; je 2f\n"
        "    mov $" TEXT(SIGCHLD) ", %edi; mov %rsp, %rsi; mov $8, %r10d;" CALL(rt_sigaction)
        "2:" CALL(setsid)
        "    mov %rsp, %rdi; lea 16(%rsp), %rsi;" CALL(execve)
        "    mov $1, %edi\n"
        "3:" CALL(exit_group)
        "spawner_code_end:\n"
        ".popsection\n");
/* clang-format on */
_Static_assert(sizeof(struct head) - offsetof(struct head, name) == 40, "the code's offsets");

int spawner_image_open(const struct buffer *filter, bool notify)
{
    const size_t code_bytes = (uintptr_t)spawner_code_end - (uintptr_t)spawner_code;
    const size_t filter_offset = ROUND_UP(sizeof(struct head) + code_bytes, 8),
                 size = filter_offset + filter->size;
    const struct head head = {
        .elf = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                .e_type = ET_EXEC,
                .e_machine = EM_X86_64,
                .e_version = EV_CURRENT,
                .e_entry = LOAD_ADDRESS + sizeof(head),
                .e_phoff = offsetof(struct head, segment),
                .e_ehsize = sizeof(Elf64_Ehdr),
                .e_phentsize = sizeof(Elf64_Phdr),
                .e_phnum = 1},
        .segment = {PT_LOAD, PF_R | PF_X, 0, LOAD_ADDRESS, LOAD_ADDRESS, size, size, PAGE_BYTES},
        .name = SPAWNER_NAME,
        .filter = {(unsigned short)(filter->size / sizeof(struct sock_filter)),
                   (void *)(LOAD_ADDRESS + filter_offset)},
        .filter_flags = filter_flags(notify),
    };
    AUTO_BUFFER struct buffer image = BUFFER_INIT(size);
    buffer_append(&image, &head, sizeof(head));
    buffer_append(&image, spawner_code, code_bytes);
    buffer_align(&image, 8);
    buffer_append(&image, filter->data, filter->size);
    return image.failed ? -ENOMEM : sealed_program_open(SPAWNER_NAME, image.data, image.size);
}
