#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "tests/fuzz/support/target.h"

static void map_to_root(const char *file, unsigned id)
{
    char line[32];
    snprintf(line, sizeof(line), "0 %u 1", id);
    REQUIRE(!fd_write_text(AT_FDCWD, file, line));
}

void target_isolate(void)
{
    unsigned user = geteuid(), group = getegid();
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | (user ? CLONE_NEWUSER : 0))) {
        fprintf(stderr, "cannot make namespaces: %s; run this as root\n", strerror(errno));
        exit(1);
    }
    if (user) {
        REQUIRE(!fd_write_text(AT_FDCWD, "/proc/self/setgroups", "deny"));
        map_to_root("/proc/self/uid_map", user);
        map_to_root("/proc/self/gid_map", group);
    }
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);
    REQUIRE(!ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}));
}
