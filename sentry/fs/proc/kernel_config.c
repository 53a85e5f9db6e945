/*
 * /proc/config.gz: the options of a Linux that offers what guests can use here. It is a gzip member (RFC
 * 1952) of one stored block, which needs no compressor.
 */
#include <endian.h>

#include "sentry/fs/proc/files.h"

#define PRESENT(X) \
    X(64BIT) \
    X(MMU) \
    X(SMP) X(MULTIUSER) X(NUMA) X(BINFMT_ELF) X(BINFMT_SCRIPT) X(COREDUMP) X(ELF_CORE) \
        X(CROSS_MEMORY_ATTACH) X(SECCOMP) X(SECCOMP_FILTER) X(FUTEX) X(POSIX_TIMERS) X(HIGH_RES_TIMERS) \
            X(ADVISE_SYSCALLS) X(AIO) X(EPOLL) X(EVENTFD) X(SIGNALFD) X(TIMERFD) X(MEMFD_CREATE) X(SHMEM) \
                X(SYSVIPC) X(POSIX_MQUEUE) X(FILE_LOCKING) X(DNOTIFY) X(INOTIFY_USER) X(FS_POSIX_ACL) \
                    X(TMPFS) X(TMPFS_POSIX_ACL) X(TMPFS_XATTR) X(PROC_FS) X(PROC_SYSCTL) X(PROC_CHILDREN) \
                        X(SYSFS) X(IKCONFIG) X(IKCONFIG_PROC) X(TTY) X(UNIX98_PTYS) X(NET) X(UNIX) \
                            X(UNIX_DIAG) X(INET) X(INET_DIAG) X(INET_TCP_DIAG) X(INET_UDP_DIAG) X(IPV6) \
                                X(IP_MULTICAST) X(SYN_COOKIES)

#define ABSENT(X) \
    X(IPC_NS) \
    X(NET_NS) \
    X(PID_NS) X(TIME_NS) X(USER_NS) X(UTS_NS) X(CHECKPOINT_RESTORE) X(AUDIT) X(BPF_SYSCALL) \
        X(BSD_PROCESS_ACCT) X(FANOTIFY) X(FUSE_FS) X(IA32_EMULATION) X(IO_URING) X(KEYS) X(MODULES) \
            X(NETFILTER) X(PACKET) X(PERF_EVENTS) X(QUOTA) X(SECURITY) X(TUN) X(USERFAULTFD)

#define SET(name) "CONFIG_" #name "=y\n"
#define UNSET(name) "# CONFIG_" #name " is not set\n"
static const char text[] =
    "#\n# Linux " KERNEL_RELEASE " as csbx provides it\n#\n" PRESENT(SET) ABSENT(UNSET);
#define TEXT_BYTES (sizeof(text) - 1)

static const uint8_t header[] = {
    0x1f,
    0x8b,
    8,
    0,
    0,
    0,
    0,
    0,
    0,
    3, /* deflate, with no flags and no time, from Unix */
    1, /* the last block, stored: then its length, and that inverted */
    TEXT_BYTES & 0xff,
    TEXT_BYTES >> 8,
    ~TEXT_BYTES & 0xff,
    ~TEXT_BYTES >> 8 & 0xff,
};

struct trailer {
    uint32_t checksum, size;
};

static uint32_t text_crc32(void)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < TEXT_BYTES; i++) {
        crc ^= (uint8_t)text[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

int proc_show_kernel_config(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    struct trailer trailer = {htole32(text_crc32()), htole32(TEXT_BYTES)};
    buffer_append(out, header, sizeof(header));
    buffer_append(out, text, TEXT_BYTES);
    buffer_append(out, &trailer, sizeof(trailer));
    return 0;
}

void proc_size_kernel_config(const struct synthetic_key *key, struct inode *inode)
{
    inode->size = sizeof(header) + TEXT_BYTES + sizeof(struct trailer);
}
