/* User and group ids, capabilities, and what exec does to them. */
#include "tests/abi/support.h"

#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#define CHOWN CAP_TO_MASK(CAP_CHOWN)
#define KILL CAP_TO_MASK(CAP_KILL)

/* The first 32 capabilities. */
static struct __user_cap_data_struct capabilities(void)
{
    struct __user_cap_data_struct sets[2];
    CHECK_OK(syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets));
    return sets[0];
}

static long set_capabilities(uint32_t effective, uint32_t permitted, uint32_t inheritable)
{
    struct __user_cap_data_struct sets[2] = {{effective, permitted, inheritable}};
    return syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets);
}

/* The real, effective and saved ids. */
static const char *ids(int (*get)(id_t *, id_t *, id_t *))
{
    id_t real, effective, saved;
    CHECK_OK(get(&real, &effective, &saved));
    snprintf(scratch, 64, "%u %u %u", real, effective, saved);
    return scratch;
}

/* Makes "program". Skips the test where a program cannot give privileges. */
static void make_privileged_program(uid_t owner, mode_t mode)
{
    struct statvfs mount;
    need_root();
    CHECK_OK(statvfs(".", &mount));
    if (mount.f_flag & ST_NOSUID || prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L))
        SKIP("the working folder is mounted nosuid, or no_new_privs is set");
    copy_self("program", 0755);
    CHECK_OK(chown("program", owner, owner));
    CHECK_OK(chmod("program", mode));
}

TEST(setuid_by_root_is_final)
{
    need_root();
    CHECK_ERRNO(setuid(-1), EINVAL);
    CHECK_OK(setgid(2));
    CHECK_OK(setuid(1));
    CHECK_STR(ids(getresuid), "1 1 1");
    CHECK_STR(ids(getresgid), "2 2 2");
    CHECK_EQ(capabilities().permitted, 0);
    CHECK_ERRNO(setuid(0), EPERM);
    CHECK_ERRNO(setgid(0), EPERM);
    CHECK_ERRNO(setgroups(0, NULL), EPERM);
}

TEST(a_user_moves_only_between_the_ids_it_has)
{
    need_root();
    CHECK_OK(setresuid(1, 2, 3));
    CHECK_ERRNO(setresuid(-1, 4, -1), EPERM);
    CHECK_OK(setuid(3));
    CHECK_STR(ids(getresuid), "1 3 3");
    CHECK_OK(setreuid(-1, 1));
    CHECK_STR(ids(getresuid), "1 1 3");
    CHECK_ERRNO(setreuid(3, -1), EPERM);
    CHECK_OK(setreuid(1, 1));
    CHECK_STR(ids(getresuid), "1 1 1");
}

TEST(effective_capabilities_follow_the_effective_uid)
{
    need_root();
    uint32_t all = capabilities().permitted;
    CHECK_OK(seteuid(USER));
    CHECK(capabilities().effective == 0 && capabilities().permitted == all);
    CHECK_OK(seteuid(0));
    CHECK_EQ(capabilities().effective, all);
}

TEST(the_file_system_ids_govern_only_files)
{
    need_root();
    make_directory("open", 0777);
    CHECK_EQ(setfsuid(USER), 0);
    setfsgid(OTHER_USER);
    CHECK(setfsuid(-1) == USER && geteuid() == 0);
    CHECK_EQ(capabilities().effective & (CHOWN | KILL), KILL);
    CHECK_ERRNO(creat("file", 0644), EACCES);
    struct stat status = fd_status(make_file("open/file", ""));
    CHECK(status.st_uid == USER && status.st_gid == OTHER_USER);
}

TEST(supplementary_groups_read_back)
{
    need_root();
    gid_t groups[3];
    CHECK_OK(setgroups(3, (gid_t[]){5, 7, 9}));
    CHECK_EQ(getgroups(0, NULL), 3);
    CHECK_ERRNO(getgroups(2, groups), EINVAL);
    CHECK(getgroups(3, groups) == 3 && groups[0] == 5 && groups[2] == 9);
    CHECK_ERRNO(setgroups(65537, (gid_t *)scratch), EINVAL);
}

static void change_own_uid(void)
{
    CHECK_OK(syscall(SYS_setresuid, 1, 1, 1));
    CHECK_EQ(getuid(), 1);
}

static struct pipe changed;

static void see_the_changed_uid(void)
{
    CHECK_STR(read_text(changed.reader, 1), "!");
    CHECK_EQ(getuid(), USER);
}

TEST(ids_belong_to_a_thread_and_the_library_changes_them_in_all)
{
    need_root();
    join_thread(start_thread(change_own_uid));
    CHECK_EQ(getuid(), 0);
    changed = make_pipe(0);
    pthread_t blocked = start_thread(see_the_changed_uid);
    linger();
    become(USER);
    post(changed);
    join_thread(blocked);
}

TEST(a_capability_works_only_while_effective_and_cannot_be_regained)
{
    need_root();
    int fd = make_file("file", "");
    CHECK_OK(set_capabilities(0, CHOWN, 0));
    CHECK_ERRNO(fchown(fd, USER, -1), EPERM);
    CHECK_ERRNO(setuid(USER), EPERM);
    CHECK_ERRNO(set_capabilities(KILL, CHOWN, 0), EPERM);
    CHECK_ERRNO(set_capabilities(0, CHOWN | KILL, 0), EPERM);
    CHECK_OK(set_capabilities(CHOWN, CHOWN, 0));
    CHECK_OK(fchown(fd, USER, -1));
    CHECK_ERRNO(open("file", O_WRONLY), EACCES);
}

TEST(capget_tells_the_version_that_it_wants)
{
    struct __user_cap_header_struct header = {0};
    CHECK_ERRNO(syscall(SYS_capget, &header, scratch), EINVAL);
    CHECK_EQ(header.version, _LINUX_CAPABILITY_VERSION_3);
    header.pid = MISSING_PID;
    CHECK_ERRNO(syscall(SYS_capget, &header, scratch), ESRCH);
}

PROGRAM(has_no_capabilities)
{
    CHECK_EQ(capabilities().permitted, 0);
    CHECK_EQ(getuid(), geteuid());
}

PROGRAM(may_only_chown)
{
    CHECK(capabilities().permitted == CHOWN && capabilities().effective == CHOWN);
}

PROGRAM(is_root_without_chown)
{
    CHECK_EQ(capabilities().effective & (CHOWN | KILL), KILL);
}

TEST(exec_gives_root_the_bounding_set)
{
    need_root();
    CHECK_EQ(prctl(PR_CAPBSET_READ, (long)CAP_CHOWN), 1);
    CHECK_OK(prctl(PR_CAPBSET_DROP, (long)CAP_CHOWN));
    CHECK_ERRNO(prctl(PR_CAPBSET_READ, 99L), EINVAL);
    CHECK_OK(set_capabilities(0, KILL, 0));
    CHECK_ERRNO(prctl(PR_CAPBSET_DROP, (long)CAP_KILL), EPERM);
    EXEC(SELF, is_root_without_chown);
}

TEST(kept_capabilities_cross_exec_only_when_ambient)
{
    CHECK_OK(prctl(PR_SET_KEEPCAPS, 1L));
    become(USER);
    CHECK(capabilities().permitted & CHOWN && !capabilities().effective);
    CHECK_ERRNO(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, (long)CAP_CHOWN, 0L, 0L), EPERM);
    CHECK_OK(set_capabilities(0, CHOWN | KILL, CHOWN));
    IN_CHILD(EXEC(SELF, has_no_capabilities));
    CHECK_OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, (long)CAP_CHOWN, 0L, 0L));
    EXEC(SELF, may_only_chown);
}

PROGRAM(runs_as_root)
{
    CHECK_STR(ids(getresuid), "1 0 0");
    CHECK_STR(ids(getresgid), "1 1 1");
    CHECK(getauxval(AT_SECURE) && capabilities().effective & CHOWN);
}

TEST(a_set_uid_root_program_gains_privilege_unless_that_is_renounced)
{
    make_privileged_program(0, 04755);
    become(1);
    IN_CHILD(EXEC("program", runs_as_root));
    CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    EXEC("program", has_no_capabilities);
}

TEST(a_program_gains_no_privilege_while_another_process_can_change_its_working_directory)
{
    make_privileged_program(0, 04755);
    become(1);
    pid_t child = (pid_t)CHECK_OK(syscall(SYS_clone, CLONE_FS | SIGCHLD, 0L, 0L, 0L, 0L));
    if (!child)
        EXEC("program", has_no_capabilities);
    CHECK_EQ(outcome(child), 0);
    /* Its own threads share that too, but end with the exec. */
    start_thread(idle);
    EXEC("program", runs_as_root);
}

PROGRAM(is_not_dumpable)
{
    CHECK(prctl(PR_GET_DUMPABLE) != 1);
}

TEST(a_program_that_may_be_run_but_not_read_cannot_be_looked_into)
{
    make_privileged_program(0, 0711);
    become(USER);
    EXEC("program", is_not_dumpable);
}

PROGRAM(runs_as_its_owner)
{
    CHECK_STR(ids(getresuid), "1 2 2");
    CHECK_STR(ids(getresgid), "1 2 2");
    CHECK(getauxval(AT_SECURE) && !capabilities().permitted);
}

TEST(set_id_bits_count_on_a_program_but_not_on_a_script)
{
    make_privileged_program(2, 06755);
    copy_self("plain", 0755);
    put_file("script", "#!plain\n", 06755);
    become(1);
    IN_CHILD(EXEC("program", runs_as_its_owner));
    EXEC("script", has_no_capabilities);
}

TEST(a_file_capability_is_granted_at_exec)
{
    make_privileged_program(0, 0755);
    struct vfs_cap_data grant = {VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE, {{.permitted = CHOWN}}};
    CHECK_OK(setxattr("program", "security.capability", &grant, sizeof(grant), 0));
    become(USER);
    EXEC("program", may_only_chown);
}
