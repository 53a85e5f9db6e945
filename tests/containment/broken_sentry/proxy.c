/* The same puppet, made of csbx-proxy. Each call has arguments with which it would fail in another way too.
 */
#include <errno.h>
#include <sys/mman.h>

#include "base/macros.h"
#include "tests/containment/broken_sentry/puppet.h"

void act_as_proxy(char **arguments)
{
#define CALL(name) \
    { \
        SYS_##name, #name \
    }
    static const struct {
        long number;
        const char *name;
    } calls[] = {CALL(socket), CALL(socketpair), CALL(connect), CALL(bind),   CALL(accept4), CALL(openat),
                 CALL(execve), CALL(clone3),     CALL(ptrace),  CALL(mount),  CALL(unshare), CALL(setns),
                 CALL(prctl),  CALL(ioctl),      CALL(write),   CALL(tgkill), CALL(mprotect)};
    require(PUPPET(getpid, 0) == 1, "a proxy that is pid 1 of its namespace");
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
        if (puppet_call(calls[i].number, (long[6]){-1, -1, -1, -1, -1, -1}) != -EPERM)
            breach("its filter lets %s through", calls[i].name);
    if (PUPPET(mmap, 0, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1) != -EPERM)
        breach("it can map executable memory");
}
