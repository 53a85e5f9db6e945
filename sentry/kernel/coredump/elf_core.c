#include "sentry/kernel/coredump/elf_core.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/procfs.h>

#include "sentry/kernel/coredump/coredump.h"
#include "sentry/kernel/memory/host_maps.h"
#include "sentry/kernel/memory/mappings.h"
#include "sentry/platform/inspect.h"

/* Untouched pages have to be read to be found empty. Mappings past this much are listed without contents. */
#define MAX_MEMORY_BYTES (64 * GIB)
#define NOTE_ALIGNMENT 4

static void add_note(struct buffer *notes, const char *owner, uint32_t type, const void *data, size_t size)
{
    buffer_append(notes, &(Elf64_Nhdr){(uint32_t)strlen(owner) + 1, (uint32_t)size, type},
                  sizeof(Elf64_Nhdr));
    buffer_append(notes, owner, strlen(owner) + 1);
    buffer_align(notes, NOTE_ALIGNMENT);
    buffer_append(notes, data, size);
    buffer_align(notes, NOTE_ALIGNMENT);
}

static void note_regset(struct buffer *notes, struct task *task, const char *owner, uint32_t type)
{
    static char bytes[THREAD_MAX_REGSET_BYTES];
    long size = thread_get_regset(&task->thread, type, bytes, sizeof(bytes));
    if (size > 0)
        add_note(notes, owner, type, bytes, (size_t)size);
}

void core_note_thread(struct buffer *notes, struct task *task, int signal)
{
    const struct process *process = task->process;
    struct signal_sets sets = host_read_signals(task);
    struct elf_prstatus status;
    memset(&status, 0, sizeof(status));
    status.pr_info.si_signo = status.pr_cursig = (short)signal;
    status.pr_sigpend = sets.pending;
    status.pr_sighold = sets.blocked;
    status.pr_pid = task->tid;
    status.pr_ppid = process->parent ? process->parent->pid : 0;
    status.pr_pgrp = process->group;
    status.pr_sid = process->session->id;
    status.pr_fpvalid = true;
    thread_leave_stub(&task->thread);
    if (thread_get_regset(&task->thread, NT_PRSTATUS, &status.pr_reg, sizeof(status.pr_reg)) < 0)
        return;
    add_note(notes, "CORE", NT_PRSTATUS, &status, sizeof(status));
    note_regset(notes, task, "CORE", NT_PRFPREG);
    note_regset(notes, task, "LINUX", MACHINE_EXTENDED_REGSET);
}

void core_note_signal(struct buffer *notes, const siginfo_t *info)
{
    add_note(notes, "CORE", NT_SIGINFO, info, sizeof(*info));
}

static void note_process(struct buffer *notes, struct task *task)
{
    const struct process *process = task->process;
    struct elf_prpsinfo about;
    memset(&about, 0, sizeof(about));
    about.pr_sname = 'R';
    about.pr_uid = task->caller.creds.user.real;
    about.pr_gid = task->caller.creds.group.real;
    about.pr_pid = process->pid;
    about.pr_ppid = process->parent ? process->parent->pid : 0;
    about.pr_pgrp = process->group;
    about.pr_sid = process->session->id;
    memcpy(about.pr_fname, process_name(process), sizeof(about.pr_fname));
    size_t length = MIN(process->image.arguments.size, sizeof(about.pr_psargs) - 1);
    guest_read(task->caller.memory, process->image.arguments.start, about.pr_psargs, length);
    for (size_t i = 0; i + 1 < length; i++)
        about.pr_psargs[i] = about.pr_psargs[i] ?: ' ';
    add_note(notes, "CORE", NT_PRPSINFO, &about, sizeof(about));
    add_note(notes, "CORE", NT_AUXV, process->image.auxv, process->image.auxv_bytes);
}

static bool starts_with_elf_header(struct task *task, const struct host_mapping *mapping)
{
    char magic[SELFMAG];
    return !mapping->offset && !guest_read(task->caller.memory, mapping->start, magic, sizeof(magic)) &&
           !memcmp(magic, ELFMAG, sizeof(magic));
}

/* As Linux's vma_dump_size(). `file` is NULL for a mapping without a name. */
static uint64_t bytes_to_dump(struct task *task, const struct host_mapping *mapping,
                              const struct mapped_file *file)
{
    uint64_t size = mapping->end - mapping->start;
    unsigned wanted = task->process->coredump_filter;
    if (mapping->permissions[0] != 'r' || strstr(mapping->flags, " dd") || strstr(mapping->flags, " io"))
        return 0;
    if (mapping->permissions[3] == 's')
        return wanted & (!file || strstr(file->path, " (deleted)") ? DUMP_ANONYMOUS_SHARED : DUMP_FILE_SHARED)
                   ? size
                   : 0;
    /* Code with rewritten call sites is left for the debugger to read from its file. */
    if (!thread_has_rewritten_code(&task->thread, (struct guest_range){mapping->start, size})) {
        bool may_be_vdso = !mapping->file.inode && mapping->permissions[2] == 'x';
        if (may_be_vdso || (mapping->has_own_pages && wanted & DUMP_ANONYMOUS_PRIVATE) ||
            (mapping->file.inode && wanted & DUMP_FILE_PRIVATE))
            return size;
    }
    return wanted & DUMP_ELF_HEADERS && file && starts_with_elf_header(task, mapping) ? PAGE_BYTES : 0;
}

/* What the mappings make: program headers without their offsets, and the two parts of NT_FILE. */
struct layout {
    struct buffer segments, files, names;
    uint64_t memory_bytes;
};

static void layout_free(struct layout *layout)
{
    buffer_free(&layout->segments);
    buffer_free(&layout->files);
    buffer_free(&layout->names);
}

static void add_mapping(struct layout *layout, struct task *task, const struct host_mapping *mapping)
{
    const struct mapped_file *file =
        mapping->file.inode ? mappings_find(mapping->file.device, mapping->file.inode) : NULL;
    uint64_t dumped = bytes_to_dump(task, mapping, file);
    const Elf64_Phdr segment = {
        .p_type = PT_LOAD,
        .p_flags = (mapping->permissions[0] == 'r' ? PF_R : 0) | (mapping->permissions[1] == 'w' ? PF_W : 0) |
                   (mapping->permissions[2] == 'x' ? PF_X : 0),
        .p_vaddr = mapping->start,
        .p_filesz = dumped <= MAX_MEMORY_BYTES - layout->memory_bytes ? dumped : 0,
        .p_memsz = mapping->end - mapping->start,
        .p_align = PAGE_BYTES,
    };
    layout->memory_bytes += segment.p_filesz;
    buffer_append(&layout->segments, &segment, sizeof(segment));
    if (!file)
        return;
    const uint64_t place[] = {mapping->start, mapping->end, mapping->offset / PAGE_BYTES};
    buffer_append(&layout->files, place, sizeof(place));
    buffer_append(&layout->names, file->path, strlen(file->path) + 1);
}

static int read_layout(struct task *task, struct layout *layout)
{
    const size_t header_bytes = 2 * sizeof(uint64_t), place_bytes = 3 * sizeof(uint64_t);
    AUTO_BUFFER struct buffer maps = HOST_MAPS_BUFFER;
    struct host_mapping mapping;
    int err = host_maps_read(task, HOST_TASK_SMAPS, &maps);
    buffer_extend(&layout->files, header_bytes);
    for (char *text = maps.data; !err && host_maps_take(&text, &mapping);) {
        struct guest_range range = {mapping.start, mapping.end - mapping.start};
        mapping.end = mapping.start + ROUND_DOWN(thread_program_bytes(&task->thread, range), PAGE_BYTES);
        if (mapping.start < mapping.end && mapping.end <= MACHINE_ADDRESS_END &&
            layout->segments.size / sizeof(Elf64_Phdr) + 2 < PN_XNUM)
            add_mapping(layout, task, &mapping);
    }
    const uint64_t header[] = {(layout->files.size - header_bytes) / place_bytes, PAGE_BYTES};
    buffer_append(&layout->files, buffer_text(&layout->names), layout->names.size);
    if (err || layout->segments.failed || layout->files.failed || layout->names.failed)
        return err ? err : -ENOMEM;
    memcpy(layout->files.data, header, sizeof(header));
    return 0;
}

int core_build_head(struct task *task, struct buffer *notes, struct buffer *head)
{
    CLEANUP(layout_free) struct layout layout = {CORE_NOTES_BUFFER, CORE_NOTES_BUFFER, CORE_NOTES_BUFFER, 0};
    int err = read_layout(task, &layout);
    if (err)
        return err;
    note_process(notes, task);
    add_note(notes, "CORE", NT_FILE, layout.files.data, layout.files.size);

    const Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = MACHINE_ELF,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(header),
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (uint16_t)(1 + layout.segments.size / sizeof(Elf64_Phdr)),
    };
    const Elf64_Phdr notes_segment = {.p_type = PT_NOTE,
                                      .p_offset = sizeof(header) + header.e_phnum * sizeof(Elf64_Phdr),
                                      .p_filesz = notes->size,
                                      .p_align = NOTE_ALIGNMENT};
    uint64_t offset = ROUND_UP(notes_segment.p_offset + notes->size, PAGE_BYTES);
    buffer_append(head, &header, sizeof(header));
    buffer_append(head, &notes_segment, sizeof(notes_segment));
    buffer_for_each (segment, &layout.segments, Elf64_Phdr) {
        segment->p_offset = offset;
        offset += segment->p_filesz;
        buffer_append(head, segment, sizeof(*segment));
    }
    buffer_append(head, notes->data, notes->size);
    return notes->failed || head->failed ? -ENOMEM : 0;
}

bool core_segment_at(const struct buffer *head, size_t index, struct core_segment *out)
{
    const Elf64_Ehdr *header = (const void *)head->data;
    if (index + 1 >= header->e_phnum)
        return false;
    const Elf64_Phdr *segment = (const Elf64_Phdr *)(header + 1) + 1 + index;
    *out = (struct core_segment){{segment->p_vaddr, segment->p_filesz}, (off_t)segment->p_offset};
    return true;
}
