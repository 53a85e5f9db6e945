/*
 * /proc/config.gz: the options of a Linux that offers what guests can use here. It is a gzip member (RFC
 * 1952) of one stored block, which needs no compressor.
 */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "sentry/fs/proc/files.h"

/*
 * Each name is followed by a space. CHECKPOINT_RESTORE stands for what it gives a process without
 * capabilities, such as MSG_COPY.
 */
static const char present[] =
    "64BIT MMU SMP MULTIUSER NUMA BINFMT_ELF BINFMT_SCRIPT COREDUMP ELF_CORE CROSS_MEMORY_ATTACH SECCOMP "
    "SECCOMP_FILTER FUTEX POSIX_TIMERS HIGH_RES_TIMERS ADVISE_SYSCALLS AIO EPOLL EVENTFD SIGNALFD TIMERFD "
    "MEMFD_CREATE SHMEM CHECKPOINT_RESTORE SYSVIPC POSIX_MQUEUE FILE_LOCKING DNOTIFY INOTIFY_USER "
    "FS_POSIX_ACL TMPFS TMPFS_POSIX_ACL TMPFS_XATTR PROC_FS PROC_SYSCTL PROC_CHILDREN SYSFS IKCONFIG "
    "IKCONFIG_PROC TTY UNIX98_PTYS NET UNIX UNIX_DIAG INET INET_DIAG INET_TCP_DIAG INET_UDP_DIAG IPV6 "
    "IP_MULTICAST SYN_COOKIES ";
static const char absent[] =
    "IPC_NS NET_NS PID_NS TIME_NS USER_NS UTS_NS AUDIT BPF_SYSCALL BSD_PROCESS_ACCT FANOTIFY FUSE_FS "
    "IA32_EMULATION IO_URING KEYS MODULES NETFILTER PACKET PERF_EVENTS QUOTA SECURITY TUN USERFAULTFD ";

/* Deflate, with no flags and no time, from Unix. Then the header of a last block that is stored. */
static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 1};

static void put_options(struct buffer *out, const char *names, bool set)
{
    for (const char *end; (end = strchr(names, ' ')); names = end + 1)
        buffer_printf(out, set ? "CONFIG_%.*s=y\n" : "# CONFIG_%.*s is not set\n", (int)(end - names), names);
}

static uint32_t crc32_of(const struct buffer *text)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < text->size; i++) {
        crc ^= (uint8_t)text->data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

int proc_show_kernel_config(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(UINT16_MAX);
    buffer_printf(&text, "#\n# Linux " KERNEL_RELEASE " as csbx provides it\n#\n");
    put_options(&text, present, true);
    put_options(&text, absent, false);
    if (text.failed)
        return -ENOMEM;
    uint16_t lengths[] = {htole16((uint16_t)text.size), htole16((uint16_t)~text.size)};
    uint32_t trailer[] = {htole32(crc32_of(&text)), htole32((uint32_t)text.size)};
    buffer_append(out, header, sizeof(header));
    buffer_append(out, lengths, sizeof(lengths));
    buffer_append(out, text.data, text.size);
    buffer_append(out, trailer, sizeof(trailer));
    return 0;
}

void proc_size_kernel_config(const struct synthetic_key *key, struct inode *inode)
{
    AUTO_BUFFER struct buffer file = SYNTHETIC_BUFFER;
    if (!inode->size && !proc_show_kernel_config(NULL, key, &file) && !file.failed)
        inode->size = (off_t)file.size;
}
