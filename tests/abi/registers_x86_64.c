/* Registers that a program can set, and a tracer cannot. */
#include <asm/hwcap2.h>
#include <sys/auxv.h>

#include "tests/abi/support.h"

static void call_with_kernel_address_in_gs(void)
{
    sigset_t none;
    sigemptyset(&none);
    __asm__ volatile("wrgsbase %0" : : "r"(~0UL << 40));
    CHECK_EQ(ppoll(NULL, 0, &(struct timespec){0}, &none), 0);
}

/* Linux lets it go on. The sandbox cannot, and must not leave it stopped. */
TEST(a_thread_with_a_kernel_address_in_gs_does_not_hang)
{
    if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE))
        SKIP("programs cannot set GS themselves here");
    int status;
    pid_t child = SPAWN(call_with_kernel_address_in_gs());
    WAIT_UNTIL(waitpid(child, &status, WNOHANG) == child);
    CHECK(status == 0 || status == SIGKILL);
}
