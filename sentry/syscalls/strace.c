#include "sentry/syscalls/strace.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/syscalls/dispatch.h"

#define MAX_LINE_BYTES (64 * KIB)
#define MAX_BYTES_SHOWN 48
#define MAX_STRINGS_SHOWN 32

static int trace_fd = -1;

void strace_start(int fd)
{
    trace_fd = fd;
}

/* Everything but printable ASCII is escaped, so that a guest cannot forge lines or drive a terminal. */
static void put_quoted(struct buffer *line, const char *bytes, size_t size, bool cut_short)
{
    buffer_append(line, "\"", 1);
    for (const unsigned char *byte = (const void *)bytes; size--; byte++) {
        if (*byte == '\n' || *byte == '"' || *byte == '\\')
            buffer_printf(line, "\\%c", *byte == '\n' ? 'n' : *byte);
        else
            buffer_printf(line, *byte >= ' ' && *byte <= '~' ? "%c" : "\\x%02x", *byte);
    }
    buffer_printf(line, cut_short ? "\"..." : "\"");
}

static bool put_string(struct buffer *line, struct task *task, guest_address from)
{
    char text[PATH_MAX];
    ssize_t length = guest_read_string(task->caller.memory, from, text, sizeof(text));
    if (length != -EFAULT)
        put_quoted(line, text, length < 0 ? sizeof(text) : (size_t)length, length < 0);
    return length != -EFAULT;
}

static bool put_bytes(struct buffer *line, struct task *task, guest_address from, uint64_t size)
{
    char bytes[MAX_BYTES_SHOWN];
    if (task_read(task, from, bytes, MIN(size, sizeof(bytes))))
        return false;
    put_quoted(line, bytes, MIN(size, sizeof(bytes)), size > sizeof(bytes));
    return true;
}

static bool put_strings(struct buffer *line, struct task *task, guest_address array)
{
    guest_address item = 0;
    buffer_printf(line, "[");
    for (size_t i = 0; !task_read(task, array + i * sizeof(item), &item, sizeof(item)) && item; i++) {
        buffer_printf(line, "%s", i ? ", " : "");
        if (i == MAX_STRINGS_SHOWN || !put_string(line, task, item))
            break;
    }
    buffer_printf(line, item ? "...]" : "]");
    return true;
}

static bool put_address(struct buffer *line, struct task *task, guest_address from, uint64_t size)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    } address = {0};
    char text[INET6_ADDRSTRLEN];
    size = MIN((uint32_t)size, sizeof(address));
    if (size < sizeof(sa_family_t) || task_read(task, from, &address, size))
        return false;
    const char *name = address.local.sun_path;
    size_t name_bytes = MIN(size - sizeof(sa_family_t), sizeof(address.local.sun_path));
    if (address.v4.sin_family == AF_INET)
        buffer_printf(line, "%s:%u", inet_ntop(AF_INET, &address.v4.sin_addr, text, sizeof(text)),
                      ntohs(address.v4.sin_port));
    else if (address.v4.sin_family == AF_INET6)
        buffer_printf(line, "[%s]:%u", inet_ntop(AF_INET6, &address.v6.sin6_addr, text, sizeof(text)),
                      ntohs(address.v6.sin6_port));
    else if (address.v4.sin_family == AF_UNIX)
        put_quoted(line, name, *name ? strnlen(name, name_bytes) : name_bytes, false);
    else
        return false;
    return true;
}

static bool put_open_flags(struct buffer *line, int flags)
{
    static const char *const modes[] = {"O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"};
    static const struct {
        int bits;
        const char *name;
    } names[] = {
        {O_CREAT, "CREAT"},         {O_EXCL, "EXCL"},
        {O_NOCTTY, "NOCTTY"},       {O_TRUNC, "TRUNC"},
        {O_APPEND, "APPEND"},       {O_NONBLOCK, "NONBLOCK"},
        {O_SYNC, "SYNC"},           {O_DSYNC, "DSYNC"},
        {O_DIRECT, "DIRECT"},       {O_TMPFILE, "TMPFILE"},
        {O_DIRECTORY, "DIRECTORY"}, {O_NOFOLLOW, "NOFOLLOW"},
        {O_NOATIME, "NOATIME"},     {O_CLOEXEC, "CLOEXEC"},
        {O_PATH, "PATH"},           {MACHINE_O_LARGEFILE, "LARGEFILE"},
    };
    buffer_printf(line, "%s", modes[flags & O_ACCMODE]);
    flags &= ~O_ACCMODE;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if ((flags & names[i].bits) != names[i].bits)
            continue;
        buffer_printf(line, "|O_%s", names[i].name);
        flags &= ~names[i].bits;
    }
    if (flags)
        buffer_printf(line, "|%#x", (unsigned)flags);
    return true;
}

/* Returns false for an argument that is best shown as a pointer. `next` is the one after it. */
static bool put_argument(struct buffer *line, struct task *task, char kind, uint64_t value, uint64_t next,
                         long result)
{
    const char *signal = kind == 'g' ? sigabbrev_np((int)value) : NULL;
    switch (kind) {
    case 's':
        return put_string(line, task, value);
    case 'v':
        return value && put_strings(line, task, value);
    case 'b':
        return put_bytes(line, task, value, next);
    case 'B':
        return result >= 0 && put_bytes(line, task, value, MIN((uint64_t)result, next));
    case 'a':
        return put_address(line, task, value, next);
    case 'O':
        return put_open_flags(line, (int)value);
    case 'p':
        return false;
    case 'i':
    case 'u':
        buffer_printf(line, kind == 'i' ? "%" PRId64 : "%" PRIu64, value);
        return true;
    case 'x':
    case 'o':
        buffer_printf(line, kind == 'x' ? "%#" PRIx64 : "%#" PRIo64, kind == 'x' ? value : (uint32_t)value);
        return true;
    default:
        if (signal)
            buffer_printf(line, "SIG%s", signal);
        else
            buffer_printf(line, kind == 'd' && (int)value == AT_FDCWD ? "AT_FDCWD" : "%d", (int)value);
        return true;
    }
}

static void put_call(struct buffer *line, struct task *task, long result)
{
    const struct call *call = &task->thread.call;
    const struct syscall *syscall = syscall_find(call->number);
    /* The path of a process that the sentry launches is not in guest memory. */
    const char *launched = task->exec && !task->process->image.executable ? task->exec->name : NULL;
    buffer_printf(line, "%d %s(", task->tid, syscall ? syscall->name : "unknown");
    for (size_t i = 0; syscall && syscall->arguments[i]; i++) {
        uint64_t next = i + 1 < ARRAY_SIZE(call->arg) ? call->arg[i + 1] : 0;
        buffer_printf(line, "%s", i ? ", " : "");
        if (launched && call->number == SYS_execve && !i)
            put_quoted(line, launched, strlen(launched), false);
        else if (!put_argument(line, task, syscall->arguments[i], call->arg[i], next, result))
            buffer_printf(line, call->arg[i] ? "%#" PRIx64 : "NULL", call->arg[i]);
    }
    buffer_printf(line, ")");
}

static void write_line(struct task *task, struct buffer *line)
{
    if (line->failed) {
        buffer_truncate(line, KIB);
        buffer_printf(line, "...");
    }
    buffer_printf(line, "\n");
    fd_write_all(trace_fd, line->data, line->size);
    memory_free(task->trace_line);
    task->trace_line = NULL;
}

/* The calls by which the stub loads a program are part of the exec, and Linux would show none. */
static bool is_stub_loading(const struct task *task)
{
    return exec_loading_file(task, STUB_PROGRAM);
}

void strace_passed_on(struct task *task)
{
    struct buffer line = BUFFER_INIT(MAX_LINE_BYTES / 2);
    strace_unfinished(task);
    if (is_stub_loading(task))
        return;
    put_call(&line, task, -1);
    task->trace_line = line.data;
}

void strace_finished(struct task *task, long result)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(MAX_LINE_BYTES);
    long number = task->thread.call.number;
    /* The report ends the load, and succeeds for nobody but the stub. */
    if (!task->trace_line && (is_stub_loading(task) || (number == MACHINE_STUB_REPORT_CALL && result > 0)))
        return;
    if (task->trace_line)
        buffer_printf(&line, "%s", task->trace_line);
    else
        put_call(&line, task, result);
    bool is_address = number == SYS_mmap || number == SYS_mremap || number == SYS_brk || number == SYS_shmat;
    if (result >= 0 || result <= -(long)PAGE_BYTES)
        buffer_printf(&line, is_address ? " = %#lx" : " = %ld", result);
    else if (strerrorname_np((int)-result))
        buffer_printf(&line, " = -1 %s (%s)", strerrorname_np((int)-result), strerrordesc_np((int)-result));
    else
        buffer_printf(&line, " = ? (interrupted by a signal)");
    write_line(task, &line);
}

void strace_unfinished(struct task *task)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(MAX_LINE_BYTES);
    if (!task->trace_line)
        return;
    buffer_printf(&line, "%s = ?", task->trace_line);
    write_line(task, &line);
}
