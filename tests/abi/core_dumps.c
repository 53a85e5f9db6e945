/* Core files, where core_pattern puts them into the working directory. */
#include <elf.h>

#include "tests/abi/support.h"

static char marker[] = "unchanged";

static void allow_cores(rlim_t bytes)
{
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_CORE, &limit));
    if (limit.rlim_max != RLIM_INFINITY || strcmp(contents("/proc/sys/kernel/core_pattern"), "core\n") != 0 ||
        (!access("/proc/sys/kernel/core_uses_pid", F_OK) &&
         *contents("/proc/sys/kernel/core_uses_pid") != '0'))
        SKIP("this host does not write core files named core");
    set_limit(RLIMIT_CORE, bytes);
}

/* Returns whether wait says that it dumped core. */
static bool dumped(pid_t child, int signal)
{
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status));
    CHECK_EQ(WTERMSIG(status), signal);
    return WCOREDUMP(status);
}

static const Elf64_Ehdr *map_core(void)
{
    return (void *)map_file(open_path("core", O_RDONLY), (size_t)path_status("core").st_size, PROT_READ,
                            MAP_PRIVATE);
}

static const Elf64_Phdr *segments_of(const Elf64_Ehdr *core)
{
    return (const void *)((const char *)core + core->e_phoff);
}

/* NULL if the core does not hold that address. */
static const char *dumped_memory(const Elf64_Ehdr *core, const void *address)
{
    for (const Elf64_Phdr *segment = segments_of(core); segment < segments_of(core) + core->e_phnum;
         segment++)
        if (segment->p_type == PT_LOAD && (uintptr_t)address - segment->p_vaddr < segment->p_filesz)
            return (const char *)core + segment->p_offset + ((uintptr_t)address - segment->p_vaddr);
    return NULL;
}

static int count_notes(const Elf64_Ehdr *core, uint32_t type)
{
    int count = 0;
    const char *notes = (const char *)core + segments_of(core)->p_offset;
    for (size_t at = 0; at < segments_of(core)->p_filesz;) {
        const Elf64_Nhdr *note = (const void *)(notes + at);
        count += note->n_type == type;
        at += sizeof(*note) + ROUND_UP(note->n_namesz, 4) + ROUND_UP(note->n_descsz, 4);
    }
    return count;
}

static struct pipe started;

static void block_in_read(void)
{
    post(started);
    await(make_pipe(0));
}

static void make_calls(void)
{
    post(started);
    for (;;)
        CHECK_OK(access("/", F_OK));
}

static void crash_with_threads(char *secret)
{
    started = make_pipe(0);
    start_thread(block_in_read);
    start_thread(make_calls);
    await(started);
    await(started);
    linger();
    strcpy(marker, "changed");
    *secret = 1;
    CHECK_OK(madvise(secret, PAGE_BYTES, MADV_DONTDUMP));
    *(volatile char *)bad_address = 0;
}

TEST(a_core_has_every_thread_and_the_memory_that_may_be_dumped)
{
    char *secret = shared_memory(PAGE_BYTES);
    allow_cores(RLIM_INFINITY);
    CHECK(dumped(SPAWN(crash_with_threads(secret)), SIGSEGV));
    const Elf64_Ehdr *core = map_core();
    CHECK_EQ(permissions("core"), 0600);
    CHECK_EQ(core->e_type, ET_CORE);
    CHECK_EQ(count_notes(core, NT_PRSTATUS), 3);
    CHECK_EQ(count_notes(core, NT_PRFPREG), 3);
    CHECK_EQ(count_notes(core, NT_AUXV) + count_notes(core, NT_FILE) + count_notes(core, NT_SIGINFO), 3);
    CHECK_STR(dumped_memory(core, marker), "changed");
    CHECK(!dumped_memory(core, secret));
}

TEST(the_parent_learns_of_a_core_from_waitid_and_sigchld)
{
    siginfo_t info;
    allow_cores(RLIM_INFINITY);
    block_signal(SIGCHLD);
    pid_t child = SPAWN(abort());
    CHECK_EQ(take_signal(SIGCHLD).si_code, CLD_DUMPED);
    CHECK_OK(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT));
    CHECK_EQ(info.si_code, CLD_DUMPED);
    CHECK_EQ(info.si_status, SIGABRT);
    CHECK(dumped(child, SIGABRT));
}

TEST(a_core_ends_at_rlimit_core)
{
    allow_cores(2 * PAGE_BYTES);
    CHECK(dumped(SPAWN(abort()), SIGABRT));
    CHECK(path_status("core").st_blocks * 512 <= (off_t)(4 * PAGE_BYTES));
}

TEST(no_core_is_written_without_the_limit_the_signal_or_the_right)
{
    allow_cores(RLIM_INFINITY);
    CHECK(!dumped(SPAWN(set_limit(RLIMIT_CORE, 0); abort()), SIGABRT));
    CHECK(!dumped(SPAWN(raise(SIGTERM)), SIGTERM));
    CHECK(!dumped(SPAWN(prctl(PR_SET_DUMPABLE, 0L); abort()), SIGABRT));
    IN_CHILD(catch_signal(SIGQUIT, 0); raise(SIGQUIT));
    CHECK_STR(listing("."), "");
    need_root();
    CHECK_OK(chmod(".", 0755));
    CHECK(!dumped(SPAWN(become(USER); prctl(PR_SET_DUMPABLE, 1L); abort()), SIGABRT));
}

TEST(a_core_replaces_a_link_and_spares_its_target)
{
    allow_cores(RLIM_INFINITY);
    put_file("target", "kept", 0644);
    CHECK_OK(symlink("target", "core"));
    CHECK(dumped(SPAWN(abort()), SIGABRT));
    CHECK(S_ISREG(path_status("core").st_mode));
    CHECK_STR(contents("target"), "kept");
}

TEST(coredump_filter_chooses_the_mappings_and_is_inherited)
{
    char *shared = shared_memory(PAGE_BYTES);
    allow_cores(RLIM_INFINITY);
    write_text(open_path("/proc/self/coredump_filter", O_WRONLY), "0x2");
    CHECK_STR(contents("/proc/self/coredump_filter"), "00000002\n");
    CHECK(dumped(SPAWN(memcpy(shared, "shared", sizeof("shared")); strcpy(marker, "changed"); abort()),
                 SIGABRT));
    CHECK_STR(dumped_memory(map_core(), shared), "shared");
    CHECK(!dumped_memory(map_core(), marker));
}

TEST(a_core_of_a_huge_untouched_mapping_is_small)
{
    allow_cores(RLIM_INFINITY);
    char *huge =
        mmap(NULL, 65 * GIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (huge == MAP_FAILED)
        SKIP("this host does not overcommit");
    CHECK(dumped(SPAWN(*huge = 1; memcpy(marker, "changed", sizeof("changed")); abort()), SIGABRT));
    CHECK(path_status("core").st_blocks * 512 < (off_t)(256 * MIB));
    CHECK_STR(dumped_memory(map_core(), marker), "changed");
}
