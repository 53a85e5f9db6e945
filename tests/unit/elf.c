#include "sentry/kernel/exec/elf.h"

#include <elf.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tests/check.h"

struct sample {
    Elf64_Ehdr file;
    Elf64_Phdr data, text, interpreter;
    char name[8];
    size_t size; /* of the file, which ends here */
};

static struct sample sound_sample(void)
{
    return (struct sample){
        .file = {.e_ident = ELFMAG "\2\1\1",
                 .e_type = ET_DYN,
                 .e_machine = EM_X86_64,
                 .e_entry = 0x100,
                 .e_phoff = sizeof(Elf64_Ehdr),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 3},
        .data = {PT_LOAD, PF_R | PF_W, 0x1010, 0x3010, 0, 0x20, 0x2000, 0x1000},
        .text = {PT_LOAD, PF_R | PF_X, 0, 0, 0, 0x800, 0x800, 0x200000},
        .interpreter = {.p_type = PT_INTERP, .p_offset = offsetof(struct sample, name), .p_filesz = 7},
        .name = "/ld.so",
        .size = offsetof(struct sample, size),
    };
}

static ssize_t read_sample(void *source, void *data, size_t size, off_t offset)
{
    const struct sample *sample = source;
    CHECK(offset >= 0);
    size = (size_t)offset < sample->size ? MIN(size, sample->size - (size_t)offset) : 0;
    if (size)
        memcpy(data, (const char *)sample + offset, size);
    return (ssize_t)size;
}

static struct elf elf;

TEST(a_sound_file_gives_its_segments_in_order_and_its_interpreter)
{
    struct sample sample = sound_sample();
    CHECK_EQ(elf_parse(read_sample, &sample, &elf), 0);
    CHECK_STR(elf.interpreter, "/ld.so");
    CHECK_EQ(elf.image.segment_count, 2);
    CHECK_EQ(elf.image.segments[0].protection, PROT_READ | PROT_EXEC);
    CHECK_EQ(elf.image.segments[1].address, 0x3010);
    CHECK_EQ(elf.image.end, 0x6000);
    CHECK_EQ(elf.image.alignment, 0x200000);
    CHECK_EQ(elf.headers_address, sizeof(Elf64_Ehdr));
}

#define CHECK_REFUSED(change) \
    do { \
        struct sample sample = sound_sample(); \
        sample.change; \
        CHECK_EQ(elf_parse(read_sample, &sample, &elf), -ENOEXEC); \
    } while (0)

TEST(each_unsound_field_gives_enoexec)
{
    CHECK_REFUSED(file.e_ident[EI_CLASS] = ELFCLASS32);
    CHECK_REFUSED(file.e_machine = EM_AARCH64);
    CHECK_REFUSED(file.e_type = ET_REL);
    CHECK_REFUSED(file.e_phnum = 0);
    CHECK_REFUSED(file.e_phnum = UINT16_MAX);
    CHECK_REFUSED(file.e_phoff = UINT64_MAX - 8);
    CHECK_REFUSED(file.e_entry = UINT64_MAX);
    CHECK_REFUSED(data.p_filesz = 0x3000);
    CHECK_REFUSED(data.p_memsz = UINT64_MAX);
    CHECK_REFUSED(data.p_vaddr = UINT64_MAX - 0xfef);
    CHECK_REFUSED(data.p_offset = 0x1011);
    CHECK_REFUSED(interpreter.p_filesz = 6);
    CHECK_REFUSED(interpreter.p_filesz = PATH_MAX + 1);
}

TEST(a_file_cut_anywhere_in_its_headers_gives_enoexec)
{
    for (size_t length = 0; length < offsetof(struct sample, name) + 7; length++)
        CHECK_REFUSED(size = length);
}

TEST(whatever_is_accepted_of_damaged_files_is_in_bounds)
{
    int accepted = 0;
    srandom(3);
    for (int round = 0; round < 50000; round++) {
        struct sample sample = sound_sample();
        for (int i = 0; i < 3; i++)
            ((unsigned char *)&sample)[(size_t)random() % sample.size] = (unsigned char)random();
        if (elf_parse(read_sample, &sample, &elf))
            continue;
        accepted++;
        for (const struct stub_segment *at = elf.image.segments;
             at < elf.image.segments + elf.image.segment_count; at++)
            CHECK(at->address >= elf.image.start && at->address + at->memory_bytes <= elf.image.end &&
                  at->file_bytes <= at->memory_bytes && elf.image.end < UINT64_C(1) << 47);
    }
    CHECK(accepted > 1000);
}
