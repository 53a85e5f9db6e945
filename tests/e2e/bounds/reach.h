#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB 1024
#define MIB (KIB * KIB)

/* The body takes one more of a thing, or returns -1 with errno set. It runs if the command line names it. */
#define KIND(name) \
    static int name(int step); \
    __attribute__((constructor)) static void register_##name(void) \
    { \
        register_kind(#name, name); \
    } \
    static int name(int step)

void register_kind(const char *name, int (*take)(int step));

/* For a bound that gives no errno: has `outcome` printed in its place, and returns -1. */
int stop(const char *outcome);

extern char block[64 * KIB];

/* Writes until it would block. */
int fill(int fd);
