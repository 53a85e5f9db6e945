/*
 * The harness of the C tests. Every TEST runs in a process and an empty working directory of its own, under a
 * time limit. Link with check.c, which has main(): arguments select tests whose "file/name" starts with one.
 */
#pragma once

#include <errno.h>
#include <string.h>

void check_register(const char *file, const char *name, void (*body)(void));
_Noreturn void check_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
_Noreturn void check_skip(const char *why);
void check_equal(const char *file, int line, const char *expression, long long got, long long want);
void check_string(const char *file, int line, const char *expression, const char *got, const char *want);
void check_errno(const char *file, int line, const char *expression, long long result, int want);
long check_success(const char *file, int line, const char *expression, long result);

#define TEST(name) \
    static void name(void); \
    __attribute__((constructor)) static void register_##name(void) \
    { \
        check_register(__FILE__, #name, name); \
    } \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : check_fail(__FILE__, __LINE__, "%s is false", #condition))
#define CHECK_EQ(got, want) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(want))
#define CHECK_STR(got, want) check_string(__FILE__, __LINE__, #got, got, want)
/* A libc call fails with this errno. */
#define CHECK_ERRNO(call, want) check_errno(__FILE__, __LINE__, #call, (long long)(call), want)
/* A libc call does not return -1. Gives its result. */
#define CHECK_OK(call) check_success(__FILE__, __LINE__, #call, (long)(call))
#define SKIP(why) check_skip(why)
