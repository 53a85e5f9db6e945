#include "broker/spawn/privileges.h"

#include <fcntl.h>
#include <string.h>
#include <sys/capability.h>
#include <unistd.h>

#include "base/fd.h"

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
