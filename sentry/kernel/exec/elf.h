/*
 * Reading an ELF file's headers. The sentry does this so that the host kernel never has to. Linux:
 * fs/binfmt_elf.c.
 */
#pragma once

#include <limits.h>

#include "sentry/stub/protocol.h"
#include "sentry/vfs/file.h"

/* Addresses are the file's own, before the load bias. */
struct elf {
    struct stub_image image;
    uint64_t headers_address, header_count;
    bool executable_stack;
    char interpreter[PATH_MAX]; /* empty for a static program */
};

/* Reads `size` bytes at `offset`, or fewer at the end of the file. Returns how many or -errno. */
typedef ssize_t elf_source(void *source, void *data, size_t size, off_t offset);

/* Returns 0, -ENOEXEC for anything that is not a sound program for this machine, or the source's error. */
int elf_parse(elf_source *read, void *source, struct elf *out);
