/* The files that a policy is read from or names: regular files, pipes, sockets and inherited descriptors. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define INPUT_FILE_MAX_MIB 1
#define INPUT_FILE_MAX_BYTES (INPUT_FILE_MAX_MIB * MIB)

/* The descriptor that "-", /dev/stdin, /dev/fd/N or /proc/self/fd/N stands for, or -1 for any other path. */
int input_file_descriptor(const char *path);

/* Reads to the end, into `text`, whose limit is INPUT_FILE_MAX_BYTES. Returns 0 or -errno. */
int input_file_read(const char *path, struct buffer *text, struct error *error);
