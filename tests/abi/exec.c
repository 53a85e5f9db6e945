/* execve: arguments, scripts, what is kept, and what is refused. */
#include "tests/abi/support.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>

#define LONGEST_ARGUMENT (32 * PAGE_BYTES - 1)

PROGRAM(records_its_arguments)
{
    int fd = make_file("arguments", "");
    for (int i = 0; i < argc; i++)
        dprintf(fd, "[%s]", argv[i]);
}

static int try_exec(const char *path, char **words)
{
    return execve(path, words, WORDS(AS_PROGRAM(records_its_arguments)));
}

static const char *arguments_seen(const char *path, char **words)
{
    IN_CHILD(CHECK_OK(try_exec(path, words)));
    return contents("arguments");
}

static long try_exec_at(int directory, const char *path, int flags)
{
    return syscall(SYS_execveat, directory, path, WORDS("name"), WORDS(AS_PROGRAM(records_its_arguments)),
                   flags);
}

/* Gives this program the name "self". */
static void link_self(void)
{
    need_executable_directory();
    CHECK_OK(symlink(link_target(SELF), "self"));
}

TEST(arguments_arrive_unchanged)
{
    CHECK_STR(arguments_seen(SELF, WORDS("name", "", "two words", "\xff")), "[name][][two words][\xff]");
    CHECK_STR(arguments_seen(SELF, (char *[]){NULL}), "[]");
}

PROGRAM(checks_its_start)
{
    CHECK_STR(environ[1], "no equals sign");
    CHECK(!environ[2]);
    CHECK_STR((char *)getauxval(AT_EXECFN), "./self");
    CHECK_EQ(getauxval(AT_PAGESZ), PAGE_BYTES);
    CHECK_EQ(getauxval(AT_CLKTCK), 100);
    CHECK(getauxval(AT_UID) == getuid() && getauxval(AT_EGID) == getegid());
    CHECK(!getauxval(AT_SECURE) && !getauxval(AT_BASE) && getauxval(AT_RANDOM) && getauxval(AT_PLATFORM));
    CHECK(!memcmp((char *)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG));
    Elf64_Ehdr header;
    CHECK_EQ(read(open_path(SELF, O_RDONLY), &header, sizeof(header)), sizeof(header));
    CHECK(getauxval(AT_ENTRY) == header.e_entry && getauxval(AT_PHNUM) == header.e_phnum);
    CHECK_OK(prctl(PR_GET_NAME, scratch));
    CHECK_STR(scratch, "self");
}

TEST(a_program_starts_with_its_environment_name_and_auxiliary_vector)
{
    link_self();
    CHECK_OK(execve("./self", WORDS("name"), WORDS(AS_PROGRAM(checks_its_start), "no equals sign")));
}

PROGRAM(checks_what_was_kept)
{
    CHECK_STR(read_text(50, 9), "xt");
    CHECK_ERRNO(close(51), EBADF);
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_IGN);
    CHECK(is_blocked(SIGTERM) && is_pending(SIGTERM));
    CHECK(alarm(0) > 900);
    CHECK_ERRNO(syscall(SYS_timer_delete, 0), EINVAL);
    CHECK_EQ(umask(0), 077);
}

TEST(exec_keeps_the_process_but_drops_handlers_timers_and_marked_descriptors)
{
    int fd = make_file("file", "text");
    CHECK_STR(read_text(fd, 2), "te");
    CHECK_OK(dup2(fd, 50));
    CHECK_OK(dup3(fd, 51, O_CLOEXEC));
    catch_signal(SIGUSR1, 0);
    signal(SIGUSR2, SIG_IGN);
    block_signal(SIGTERM);
    CHECK_OK(raise(SIGTERM));
    alarm(1000);
    CHECK_OK(syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &(int){0}));
    umask(077);
    EXEC(SELF, checks_what_was_kept);
}

TEST(a_failed_exec_gives_the_cause_and_changes_nothing)
{
    need_executable_directory();
    struct pipe kept = make_pipe(O_CLOEXEC);
    put_file("plain", "#!/x\n", 0644);
    put_file("empty", "", 0755);
    put_file("text", "echo\n", 0755);
    CHECK_OK(mkfifo("fifo", 0755));
    CHECK_ERRNO(try_exec("missing", WORDS("name")), ENOENT);
    for (char **path = WORDS("plain", ".", "fifo"); *path; path++)
        CHECK_ERRNO(try_exec(*path, WORDS("name")), EACCES);
    CHECK_ERRNO(try_exec("empty", WORDS("name")), ENOEXEC);
    CHECK_ERRNO(try_exec("text", WORDS("name")), ENOEXEC);
    CHECK_ERRNO(try_exec(SELF, bad_address), EFAULT);
    CHECK_ERRNO(try_exec(SELF, WORDS(bad_address)), EFAULT);
    post(kept);
}

TEST(arguments_are_limited_singly_and_together)
{
    set_limit(RLIMIT_STACK, 8 * MIB);
    char *words[18] = {0}, *longest = repeated('a', LONGEST_ARGUMENT);
    CHECK_ERRNO(try_exec(SELF, WORDS(repeated('a', LONGEST_ARGUMENT + 1))), E2BIG);
    for (int i = 0; i < 17; i++)
        words[i] = longest;
    CHECK_ERRNO(try_exec(SELF, words), E2BIG);
    arguments_seen(SELF, words + 2);
    CHECK_EQ(path_status("arguments").st_size, 15 * (LONGEST_ARGUMENT + 2));
}

/* Each argument and variable but the first is "=" and letters. The first argument says what there should be.
 */
PROGRAM(counts_its_strings)
{
    size_t count = 0, bytes = 0;
    for (char **string = argv + 1; *string; string++, count++)
        bytes += strspn(*string, "=a");
    for (char **string = environ + 1; *string; string++, count++)
        bytes += strspn(*string, "=a");
    snprintf(scratch, sizeof(scratch), "%zu %zu", count, bytes);
    CHECK_STR(scratch, argv[0]);
}

/* Passes `count` strings of `length`, as arguments or as variables. */
static void exec_with_strings(size_t count, size_t length, bool as_variables)
{
    char summary[32], *string = repeated('a', length), **many = calloc(count + 2, sizeof(*many));
    char *few[] = {as_variables ? summary : AS_PROGRAM(counts_its_strings), NULL};
    snprintf(summary, sizeof(summary), "%zu %zu", count, count * length);
    if (length)
        *string = '=';
    many[0] = as_variables ? AS_PROGRAM(counts_its_strings) : summary;
    for (size_t i = 1; i <= count; i++)
        many[i] = string;
    CHECK_OK(execve(SELF, as_variables ? few : many, as_variables ? many : few));
}

/* The stack's place is random, so a fault at the edge of its pages comes and goes. */
TEST(any_number_and_size_of_arguments_and_variables_within_the_limit_arrives)
{
    static const size_t lengths[] = {0, 7, 100, PAGE_BYTES, LONGEST_ARGUMENT};
    set_limit(RLIMIT_STACK, 8 * MIB);
    for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
        size_t maximum = (2 * MIB - 128) / (lengths[i] + 1 + sizeof(char *));
        for (size_t count = maximum; count; count /= 3)
            for (int round = 0; round < 4; round++)
                IN_CHILD(exec_with_strings(count, lengths[i], !round));
    }
    for (size_t count = 15000; count < 18000; count += 100)
        IN_CHILD(exec_with_strings(count, 1, false));
}

PROGRAM(uses_much_stack)
{
    volatile char room[5 * MIB];
    for (size_t at = sizeof(room); at; at -= PAGE_BYTES)
        room[at - 1] = 1;
}

TEST(arguments_take_their_room_on_the_stack_only_once)
{
    char *words[16] = {0};
    set_limit(RLIMIT_STACK, 8 * MIB);
    for (int i = 0; i < 15; i++)
        words[i] = repeated('a', LONGEST_ARGUMENT);
    CHECK_OK(execve(SELF, words, WORDS(AS_PROGRAM(uses_much_stack))));
}

TEST(the_limit_counts_the_name_the_strings_and_their_pointers_to_the_byte)
{
    char *variable = AS_PROGRAM(records_its_arguments), *longest = repeated('a', LONGEST_ARGUMENT);
    size_t left =
        256 * KIB - sizeof(SELF) - (strlen(variable) + 1) - (LONGEST_ARGUMENT + 1) - 3 * sizeof(char *);
    set_limit(RLIMIT_STACK, MIB);
    CHECK_ERRNO(try_exec(SELF, WORDS(longest, repeated('b', left))), E2BIG);
    arguments_seen(SELF, WORDS(longest, repeated('b', left - 1)));
    CHECK_EQ(path_status("arguments").st_size, LONGEST_ARGUMENT + left - 1 + 4);
}

TEST(a_script_passes_one_argument_and_its_path_to_the_interpreter)
{
    link_self();
    put_file("plain", "#!self", 0755);
    put_file("spaced", "#! \t./self  -a  -b \t\nmore\n", 0755);
    put_file("nested", "#!plain x\n", 0755);
    CHECK_STR(arguments_seen("./plain", WORDS("lost", "kept")), "[self][./plain][kept]");
    CHECK_STR(arguments_seen("spaced", WORDS("lost")), "[./self][-a  -b][spaced]");
    CHECK_STR(arguments_seen("nested", WORDS("lost")), "[self][plain][x][nested]");
}

TEST(a_script_with_a_bad_interpreter_fails)
{
    link_self();
    put_file("plain", "", 0644);
    char *endless = memcpy(repeated('n', 300), "#!", 2);
    const struct {
        const char *text;
        int error;
    } scripts[] = {{"#!missing\n", ENOENT}, {"#!self\r\n", ENOENT}, {"#!plain\n", EACCES},
                   {"#! \n", ENOEXEC},      {endless, ENOEXEC},     {"#!script\n", ELOOP}};
    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++) {
        put_file("script", scripts[i].text, 0755);
        CHECK_ERRNO(try_exec("script", WORDS("name")), scripts[i].error);
    }
}

TEST(execveat_runs_a_descriptor_or_a_path_below_one)
{
    link_self();
    int directory = open_path(".", O_PATH), program = open_path("self", O_PATH | O_CLOEXEC);
    IN_CHILD(CHECK_OK(try_exec_at(directory, "self", 0)));
    IN_CHILD(CHECK_OK(try_exec_at(program, "", AT_EMPTY_PATH)));
    CHECK_STR(contents("arguments"), "[name]");
    CHECK_ERRNO(try_exec_at(program, "", 0), ENOENT);
    CHECK_ERRNO(try_exec_at(directory, "self", AT_SYMLINK_NOFOLLOW), ELOOP);
    CHECK_ERRNO(try_exec_at(directory, "self", 1), EINVAL);
}

TEST(a_script_run_by_descriptor_is_named_in_dev_fd)
{
    link_self();
    put_file("script", "#!self\n", 0755);
    CHECK_ERRNO(try_exec_at(open_path("script", O_CLOEXEC), "", AT_EMPTY_PATH), ENOENT);
    IN_CHILD(CHECK_OK(try_exec_at(dup2(open_path("script", O_RDONLY), 50), "", AT_EMPTY_PATH)));
    CHECK_STR(contents("arguments"), "[self][/dev/fd/50]");
}

TEST(a_program_runs_from_a_memfd)
{
    int from = open_path(SELF, O_RDONLY), fd = CHECK_OK(memfd_create("program", MFD_CLOEXEC));
    WAIT_UNTIL(CHECK_OK(sendfile(fd, from, NULL, GIB)) == 0);
    IN_CHILD(CHECK_OK(try_exec_at(fd, "", AT_EMPTY_PATH)));
    CHECK_STR(contents("arguments"), "[name]");
}

TEST(a_program_needs_execute_permission_but_not_read)
{
    copy_self("open", 0711);
    copy_self("closed", 0744);
    CHECK_OK(chmod(".", 0777));
    become(USER);
    CHECK_ERRNO(try_exec("closed", WORDS("name")), EACCES);
    CHECK_STR(arguments_seen("open", WORDS("name")), "[name]");
}

PROGRAM(idle_after_exec)
{
    idle();
}

static struct pipe about_to_exec;

static void exec_and_idle(void)
{
    post(about_to_exec);
    EXEC(SELF, idle_after_exec);
}

/* The thread takes over the leader's id in the middle of its exec, and nothing tells of its own id again. */
TEST(a_process_that_is_killed_while_a_second_thread_execs_lets_go_of_its_files)
{
    about_to_exec = make_pipe(0);
    for (int round = 0; round < 200; round++) {
        struct pipe held = make_pipe(0);
        pid_t child = SPAWN(start_thread(exec_and_idle); idle());
        CHECK_OK(close(held.writer));
        await(about_to_exec);
        CHECK_OK(usleep(5 * round));
        kill_and_reap(child);
        await_events(held.reader, POLLHUP);
        CHECK_OK(close(held.reader));
    }
}
