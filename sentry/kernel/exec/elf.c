#include "sentry/kernel/exec/elf.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "sentry/arch/machine.h"

/* As in Linux, the headers fit in 64 KiB. */
#define MAX_HEADERS (64 * KIB / sizeof(Elf64_Phdr))
#define MAX_ALIGNMENT GIB

static int read_exactly(elf_source *read, void *source, void *data, size_t size, uint64_t offset)
{
    ssize_t got = offset > INT64_MAX - size ? 0 : read(source, data, size, (off_t)offset);
    return got < 0 ? (int)got : (size_t)got == size ? 0 : -ENOEXEC;
}

static bool is_sound(const Elf64_Ehdr *file)
{
    return !memcmp(file->e_ident, ELFMAG, SELFMAG) && file->e_ident[EI_CLASS] == ELFCLASS64 &&
           file->e_machine == MACHINE_ELF && (file->e_type == ET_EXEC || file->e_type == ET_DYN) &&
           file->e_phentsize == sizeof(Elf64_Phdr) && file->e_phnum && file->e_phnum <= MAX_HEADERS;
}

static int add_segment(const Elf64_Ehdr *file, const Elf64_Phdr *header, struct elf *elf)
{
    struct stub_image *image = &elf->image;
    if (!header->p_memsz)
        return 0;
    if (image->segment_count == STUB_MAX_SEGMENTS || header->p_filesz > header->p_memsz ||
        header->p_vaddr >= MACHINE_ADDRESS_END || header->p_memsz > MACHINE_ADDRESS_END - header->p_vaddr ||
        header->p_offset > INT64_MAX - MACHINE_ADDRESS_END ||
        (header->p_filesz && (header->p_offset - header->p_vaddr) % PAGE_BYTES))
        return -ENOEXEC;

    /* The stub wants them in order, which the format demands but Linux does not. */
    struct stub_segment *slot = &image->segments[image->segment_count++];
    for (; slot > image->segments && slot[-1].address > header->p_vaddr; slot--)
        slot[0] = slot[-1];
    *slot = (struct stub_segment){header->p_vaddr, header->p_offset, header->p_filesz, header->p_memsz, 0};
    slot->protection = (header->p_flags & PF_R ? PROT_READ : 0) | (header->p_flags & PF_W ? PROT_WRITE : 0) |
                       (header->p_flags & PF_X ? PROT_EXEC : 0);

    image->start = ROUND_DOWN(image->segments[0].address, PAGE_BYTES);
    image->end = MAX(image->end, ROUND_UP(header->p_vaddr + header->p_memsz, PAGE_BYTES));
    if (image->relocatable && header->p_align <= MAX_ALIGNMENT && !(header->p_align & (header->p_align - 1)))
        image->alignment = MAX(image->alignment, header->p_align);
    if (file->e_phoff >= header->p_offset && file->e_phoff - header->p_offset < header->p_filesz)
        elf->headers_address = header->p_vaddr + (file->e_phoff - header->p_offset);
    return 0;
}

static int read_interpreter(elf_source *read, void *source, const Elf64_Phdr *header, struct elf *elf)
{
    if (header->p_filesz < 2 || header->p_filesz > sizeof(elf->interpreter))
        return -ENOEXEC;
    int err = read_exactly(read, source, elf->interpreter, header->p_filesz, header->p_offset);
    if (err || elf->interpreter[header->p_filesz - 1])
        return err ? err : -ENOEXEC;
    /* Linux takes an empty name for the working directory, which cannot be executed. */
    return *elf->interpreter ? 0 : -EACCES;
}

int elf_parse(elf_source *read, void *source, struct elf *out)
{
    static Elf64_Phdr headers[MAX_HEADERS];
    Elf64_Ehdr file;
    int err = read_exactly(read, source, &file, sizeof(file), 0);
    if (!err)
        err = is_sound(&file)
                  ? read_exactly(read, source, headers, file.e_phnum * sizeof(*headers), file.e_phoff)
                  : -ENOEXEC;
    if (err)
        return err;

    *out = (struct elf){.header_count = file.e_phnum};
    out->image = (struct stub_image){
        .relocatable = file.e_type == ET_DYN, .alignment = PAGE_BYTES, .entry = file.e_entry};
    for (const Elf64_Phdr *header = headers; !err && header < headers + file.e_phnum; header++) {
        if (header->p_type == PT_LOAD)
            err = add_segment(&file, header, out);
        else if (header->p_type == PT_INTERP && !*out->interpreter)
            err = read_interpreter(read, source, header, out);
        else if (header->p_type == PT_GNU_STACK)
            out->executable_stack = header->p_flags & PF_X;
    }
    return !err && (!out->image.segment_count || file.e_entry >= MACHINE_ADDRESS_END) ? -ENOEXEC : err;
}
