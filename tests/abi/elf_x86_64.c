/* Loading ELF files, tried on the smallest ones that run. */
#include "tests/abi/support.h"

#include <elf.h>

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr load, interpreter;
    unsigned char code[16];
    char interpreter_path[16];
};

/* A program that exits with `code`. It is position-independent if `base` is 0. */
static struct image make_image(uint64_t base, unsigned char code)
{
    return (struct image){
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = base ? ET_EXEC : ET_DYN,
                   .e_machine = EM_X86_64,
                   .e_version = EV_CURRENT,
                   .e_entry = base + offsetof(struct image, code),
                   .e_phoff = offsetof(struct image, load),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .load = {PT_LOAD, PF_R | PF_X, 0, base, base, sizeof(struct image), sizeof(struct image), PAGE_BYTES},
        .interpreter = {.p_offset = offsetof(struct image, interpreter_path), .p_filesz = 16},
        /* mov $code, %edi; mov $SYS_exit_group, %eax; syscall */
        .code = {0xbf, code, 0, 0, 0, 0xb8, SYS_exit_group, 0, 0, 0, 0x0f, 0x05},
        .interpreter_path = "loader",
    };
}

static void put_image(const char *path, struct image image)
{
    need_executable_directory();
    int fd = make_file(path, "");
    CHECK_EQ(write(fd, &image, sizeof(image)), sizeof(image));
    CHECK_OK(fchmod(fd, 0755));
    CHECK_OK(close(fd));
}

/* Returns the outcome of the program, or the errno of execve. */
static int run_program(void)
{
    return outcome(SPAWN(execve("program", WORDS("program"), environ), _exit(errno)));
}

/* Runs a program that would exit with 200 but for the assignments to `image`. */
#define RUN_WITH(...) \
    ({ \
        struct image image = make_image(0x400000, 200); \
        __VA_ARGS__; \
        put_image("program", image); \
        run_program(); \
    })

TEST(fixed_and_position_independent_programs_run)
{
    CHECK_EQ(RUN_WITH(), 200);
    CHECK_EQ(RUN_WITH(image = make_image(0, 201)), 201);
    CHECK_EQ(RUN_WITH(image = make_image(0x100000000, 202)), 202);
}

TEST(memory_past_the_file_part_of_a_segment_is_zero)
{
    /* The exit code comes from the first byte after the code, which is 'l' in the file. */
    const unsigned char code[] = {0x8b, 0x3d, 10, 0, 0, 0, 0xb8, SYS_exit_group, 0, 0, 0, 0x0f, 0x05};
    CHECK_EQ(RUN_WITH(memcpy(image.code, code, sizeof(code))), 'l');
    CHECK_EQ(RUN_WITH(memcpy(image.code, code, sizeof(code)), image.load.p_flags |= PF_W,
                      image.load.p_filesz = offsetof(struct image, interpreter_path)),
             0);
}

TEST(a_segment_without_a_file_part_is_writable)
{
    /* xor %edi, %edi; mov %edi, 0x500000; then exit */
    const unsigned char code[] = {0x31, 0xff, 0x89,           0x3c, 0x25, 0, 0,    0x50,
                                  0,    0xb8, SYS_exit_group, 0,    0,    0, 0x0f, 0x05};
    CHECK_EQ(
        RUN_WITH(memcpy(image.code, code, sizeof(code)),
                 image.interpreter = (Elf64_Phdr){PT_LOAD, PF_R, .p_vaddr = 0x500000, .p_memsz = PAGE_BYTES}),
        0);
}

TEST(a_malformed_header_gives_enoexec)
{
    CHECK_EQ(RUN_WITH(image.header.e_ident[EI_MAG3] = 'G'), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.header.e_type = ET_REL), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.header.e_machine = EM_NONE), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.header.e_phentsize = 8), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.header.e_phnum = 0), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.header.e_phnum = 60000), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.header.e_phoff = -8), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.interpreter.p_type = PT_INTERP, image.interpreter.p_filesz = 3), ENOEXEC);
    CHECK_EQ(RUN_WITH(image.interpreter.p_type = PT_INTERP, image.interpreter.p_filesz = GIB), ENOEXEC);
    CHECK_OK(truncate("program", 70));
    CHECK_EQ(run_program(), ENOEXEC);
}

TEST(the_interpreter_runs_first_and_must_be_an_executable_elf_file)
{
    CHECK_EQ(RUN_WITH(image.interpreter.p_type = PT_INTERP, *image.interpreter_path = 0), EACCES);
    CHECK_EQ(RUN_WITH(image.interpreter.p_type = PT_INTERP), ENOENT);
    put_file("loader", repeated('x', 999), 0755);
    CHECK_EQ(run_program(), ELIBBAD);
    put_image("loader", make_image(0, 201));
    CHECK_EQ(run_program(), 201);
    CHECK_OK(chmod("loader", 0644));
    CHECK_EQ(run_program(), EACCES);
}

TEST(a_segment_that_may_not_be_executed_faults)
{
    CHECK_EQ(RUN_WITH(image.load.p_flags = PF_R | PF_W,
                      image.interpreter = (Elf64_Phdr){.p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W}),
             KILLED_BY(SIGSEGV));
}
