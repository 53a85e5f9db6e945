#include "sentry/kernel/personality.h"

#include <sys/personality.h>
#include <sys/syscall.h>

long personality_set(struct task *task, unsigned personality)
{
    const struct call call = {SYS_personality, {personality & ADDR_NO_RANDOMIZE}, 0};
    bool host_differs = (task->personality ^ personality) & ADDR_NO_RANDOMIZE;
    long result = host_differs ? thread_inject(&task->thread, &call) : 0;
    if (result < 0)
        return result;
    task->personality = personality;
    return 0;
}
