/* The vsyscall page, through which old static programs ask for the time. */
#include "tests/abi/support.h"

#define VSYSCALL_TIME 0xffffffffff600400

TEST(the_vsyscall_page_gives_the_time_and_faults_on_a_bad_pointer)
{
    time_t (*const old_time)(time_t *) = (void *)VSYSCALL_TIME;
    if (!strstr(contents("/proc/self/maps"), "[vsyscall]"))
        SKIP("this host has no vsyscall page");
    time_t before = time(NULL), stored;
    CHECK(old_time(&stored) >= before && stored >= before);
    CHECK_EQ(outcome(SPAWN(old_time(bad_address))), KILLED_BY(SIGSEGV));
}
