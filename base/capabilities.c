/* Uses the raw system calls, since the sentry links no libcap. */
#include "base/capabilities.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int capabilities_keep(uint64_t keep)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, halves))
        return -errno;
    for (size_t i = 0; i < ARRAY_SIZE(halves); i++) {
        uint32_t kept = halves[i].permitted & (uint32_t)(keep >> 32 * i);
        halves[i] = (struct __user_cap_data_struct){.effective = kept, .permitted = kept};
    }
    return syscall(SYS_capset, &header, halves) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? -errno : 0;
}

int capabilities_limit(uint64_t keep)
{
    /* The kernel may know more capabilities than the headers do. It answers EINVAL after its last. */
    for (unsigned long number = 0; number < 64; number++)
        if (!(keep & CAPABILITY(number)) && prctl(PR_CAPBSET_DROP, number, 0, 0, 0))
            return errno == EINVAL ? capabilities_keep(keep) : -errno;
    return capabilities_keep(keep);
}
