/* What a guest cannot show for sure: it would have to outrun the sentry's loop. */
#include "sentry/kernel/task.h"
#include "sentry/vfs/steady.h"
#include "tests/check.h"

TEST(the_notices_of_the_host_are_taken_before_each_reply)
{
    static struct task task;
    steady.take_notices = steady_note_change;
    uint64_t changes = steady.changes;
    grants_end_call(&task, 0);
    CHECK_EQ(steady.changes, changes + 1);
}
