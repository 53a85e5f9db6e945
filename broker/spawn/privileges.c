#include "broker/spawn/privileges.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"

int privileges_keep(uint64_t keep)
{
    cap_t held = cap_get_proc(), wanted = cap_init();
    int err = held && wanted ? 0 : -ENOMEM;
    for (cap_value_t number = 0; !err && number < cap_max_bits(); number++) {
        cap_flag_value_t is_held = CAP_CLEAR;
        cap_get_flag(held, number, CAP_PERMITTED, &is_held);
        if (keep >> number & 1 && is_held == CAP_SET)
            err = cap_set_flag(wanted, CAP_PERMITTED, 1, &number, CAP_SET) ||
                          cap_set_flag(wanted, CAP_EFFECTIVE, 1, &number, CAP_SET)
                      ? -errno
                      : 0;
    }
    if (!err && (cap_set_proc(wanted) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        err = -errno;
    cap_free(held);
    cap_free(wanted);
    return err;
}

int privileges_limit(uint64_t keep)
{
    for (cap_value_t number = 0; number < cap_max_bits(); number++)
        if (!(keep >> number & 1) && cap_drop_bound(number))
            return -errno;
    return privileges_keep(keep);
}

/* Only the host's own user namespace maps all ids. */
bool privileges_are_rootless(void)
{
    char map[128];
    return geteuid() ||
           (fd_read_text(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map)) > 0 && !strstr(map, "4294967295"));
}

bool privileges_can_make_namespaces(void)
{
    cap_t held = cap_get_proc();
    cap_flag_value_t mounts = CAP_CLEAR, network = CAP_CLEAR;
    cap_get_flag(held, CAP_SYS_ADMIN, CAP_EFFECTIVE, &mounts);
    cap_get_flag(held, CAP_NET_ADMIN, CAP_EFFECTIVE, &network);
    cap_free(held);
    return !geteuid() && mounts == CAP_SET && network == CAP_SET;
}
