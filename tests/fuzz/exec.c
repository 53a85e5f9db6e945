/*
 * Executing a file, from its "#!" line or ELF headers to the stub's plan and the program's stack. An input is
 * the file /tmp/a and, after a line of two hyphens, /tmp/b, which the first can name as its interpreter.
 */
#include <string.h>
#include <sys/syscall.h>

#include "tests/fuzz/support/target.h"
#include "tests/fuzz/support/world.h"

static const char divider[] = "\n--\n";

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    world_create();
    return 0;
}

static void run(struct reader input)
{
    const guest_address name = FAKE_MEMORY_START, vector = name + 16;
    const uint8_t *end = memmem(input.data, input.size, divider, strlen(divider));
    struct task *task = world_enter();
    world_write(task, "a", reader_split(&input, end ? (size_t)(end - input.data) : input.size));
    if (reader_take(&input, strlen(divider)))
        world_write(task, "b", input);
    guest_write(task->caller.memory, name, "a", 1);
    guest_write(task->caller.memory, vector, (guest_address[]){name, name}, 2 * sizeof(name));
    fake_call(task, &(struct call){SYS_execve, {name, vector, vector}, 0});
    REQUIRE(!task->exec && (fake_result() > 0) == task->process->has_execed);
    world_leave();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run_level(run, READER_INIT(data, size));
    return 0;
}
