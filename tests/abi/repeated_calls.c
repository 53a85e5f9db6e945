/*
 * A thread that keeps asking the same, reads in small steps, or opens and closes a lot, which csbx lets
 * answer itself, sees every change and is seen as it is.
 */
#include <sched.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/statvfs.h>

#include "tests/abi/repeated_calls.h"

#define TEXT_BYTES (200 * KIB + 77)

static off_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) ? -errno : status.st_size;
}

TEST(a_repeated_question_sees_each_change_by_another_process)
{
    make_directory("folder", 0755);
    THEN_ANOTHER(OFTEN(CHECK_EQ(size_of("folder/file"), -ENOENT)), make_file("folder/file", ""));
    CHECK_EQ(size_of("folder/file"), 0);
    int fd = open_path("folder/file", O_WRONLY);
    THEN_ANOTHER(OFTEN(CHECK_EQ(size_of("folder/file"), 0)), write_text(fd, "four"));
    CHECK_EQ(size_of("folder/file"), 4);
    THEN_ANOTHER(OFTEN(CHECK_EQ(size_of("folder/file"), 4)), open_path("folder/file", O_RDONLY | O_TRUNC));
    CHECK_EQ(size_of("folder/file"), 0);
    THEN_ANOTHER(OFTEN(CHECK_ERRNO(access("folder/file", X_OK), EACCES)), CHECK_OK(fchmod(fd, 0700)));
    THEN_ANOTHER(OFTEN(CHECK_EQ(permissions("folder/file"), 0700)), CHECK_OK(fchmod(fd, 0600)));
    CHECK_EQ(permissions("folder/file"), 0600);
    THEN_ANOTHER(OFTEN(CHECK_OK(access("folder/file", F_OK))), CHECK_OK(rename("folder", "moved")));
    CHECK_ERRNO(access("folder/file", F_OK), ENOENT);
    CHECK_OK(symlink("old", "link"));
    THEN_ANOTHER(OFTEN(CHECK_STR(link_target("link"), "old")),
                 CHECK_OK(unlink("link") || symlink("newer", "link")));
    CHECK_STR(link_target("link"), "newer");
}

TEST(questions_that_differ_only_in_a_flag_a_size_or_a_directory_have_their_own_answers)
{
    char target[8];
    make_directory("one", 0755), make_directory("two", 0755);
    put_file("one/file", "1", 0644), put_file("two/file", "22", 0644);
    CHECK_OK(symlink("one/file", "link"));
    struct stat status;
    OFTEN({
        CHECK(!stat("link", &status) && S_ISREG(status.st_mode));
        CHECK(!lstat("link", &status) && S_ISLNK(status.st_mode));
        CHECK_EQ(readlink("link", target, repeat % 8 + 1), repeat % 8 + 1);
    });
    for (int size = 1; size <= 2; size++) {
        int directory = open_path(size == 1 ? "one" : "two", O_RDONLY);
        OFTEN(CHECK(!fstatat(directory, "file", &status, 0) && status.st_size == size));
        close(directory);
    }
    CHECK_OK(chdir("one"));
    OFTEN(CHECK_EQ(size_of("file"), 1));
    CHECK_ERRNO(stat("file", bad_address), EFAULT);
    CHECK_OK(chdir("../two"));
    CHECK_EQ(size_of("file"), 2);
}

TEST(an_answer_may_overwrite_its_question_under_a_storm_of_signals)
{
    CHECK_OK(symlink("target", "link"));
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(200 * MICROSECOND);
    while (caught[SIGALRM] < 1000) {
        char name[16] = "link";
        CHECK_EQ(syscall(SYS_readlink, name, name, sizeof(name)), 6);
    }
}

TEST(a_repeated_question_is_refused_once_the_right_to_ask_is_gone)
{
    need_root();
    make_directory("private", 0700);
    put_file("private/file", "", 0644);
    OFTEN(CHECK_EQ(size_of("private/file"), 0));
    become(USER);
    CHECK_EQ(size_of("private/file"), -EACCES);
}

TEST(a_repeated_question_sees_the_access_time_move)
{
    int fd = make_file("file", "text");
    CHECK_OK(futimens(fd, (struct timespec[]){{1, 0}, {2, 0}}));
    OFTEN(CHECK_EQ(path_status("file").st_atime, 1));
    read_text(fd, 4);
    CHECK_EQ(path_status("file").st_atime, fd_status(fd).st_atime);
}

TEST(only_the_first_read_after_a_change_moves_the_access_time)
{
    int fd = make_file("file", "text");
    struct statvfs mount;
    CHECK_OK(fstatvfs(fd, &mount));
    if (!(mount.f_flag & ST_RELATIME))
        SKIP("the working folder is not mounted relatime");
    int64_t changed = time_from_timespec(fd_status(fd).st_ctim), accessed;
    WAIT_UNTIL(pread(fd, scratch, 1, 0) == 1 &&
               (accessed = time_from_timespec(fd_status(fd).st_atim)) > changed);
    linger();
    CHECK_EQ(pread(fd, scratch, 1, 0), 1);
    CHECK_EQ(time_from_timespec(fd_status(fd).st_atim), accessed);
}

/* Returns the number that it had. */
static int open_and_close_often(const char *path)
{
    int first = open_path(path, O_RDONLY);
    close(first);
    OFTEN({
        CHECK_EQ(open_path(path, O_RDONLY), first);
        CHECK_EQ(fd_status(first).st_size, 4);
        CHECK_OK(close(first));
    });
    return first;
}

TEST(a_closed_descriptor_is_gone_for_its_owner_and_for_others)
{
    char link[64];
    put_file("file", "text", 0644);
    int fd = open_and_close_often("file");
    CHECK_ERRNO(close(fd), EBADF);
    CHECK_ERRNO(fstat(open_and_close_often("file"), &(struct stat){0}), EBADF);
    snprintf(link, sizeof(link), "/proc/%d/fd/%d", getpid(), fd);
    THEN_ANOTHER(open_and_close_often("file"), CHECK_ERRNO(access(link, F_OK), ENOENT));
    THEN_ANOTHER(open_and_close_often("file"),
                 CHECK_OK(fcntl(open_path("file", O_RDONLY), F_SETLEASE, F_WRLCK)));
}

TEST(advice_and_flushes_follow_what_a_descriptor_has_become)
{
    struct pipe pipe = make_pipe(0);
    int kept = make_file("file", "text");
    OFTEN(CHECK_EQ(posix_fadvise(kept, 0, 0, POSIX_FADV_RANDOM), 0), CHECK_OK(fdatasync(kept)));
    CHECK_EQ(posix_fadvise(kept, 0, -1, POSIX_FADV_RANDOM), EINVAL);
    CHECK_EQ(posix_fadvise(kept, 0, 0, 99), EINVAL);
    CHECK_EQ(posix_fadvise(open_and_close_often("file"), 0, 0, POSIX_FADV_RANDOM), EBADF);
    CHECK_ERRNO(fdatasync(open_and_close_often("file")), EBADF);
    CHECK_ERRNO(fdatasync(open_path("file", O_PATH)), EBADF);
    CHECK_OK(dup2(pipe.reader, kept));
    CHECK_EQ(posix_fadvise(kept, 0, 0, POSIX_FADV_RANDOM), ESPIPE);
    CHECK_ERRNO(fdatasync(kept), EINVAL);
}

TEST(ids_that_were_often_asked_for_follow_a_change)
{
    need_root();
    OFTEN(CHECK_EQ(syscall(SYS_geteuid) | syscall(SYS_getgid), 0));
    CHECK_OK(setresgid(1, 2, 0));
    CHECK_OK(setresuid(3, 4, 0));
    CHECK_EQ(syscall(SYS_getgid), 1);
    CHECK_EQ(syscall(SYS_getegid), 2);
    CHECK_EQ(syscall(SYS_getuid), 3);
    CHECK_EQ(syscall(SYS_geteuid), 4);
}

static void lock_and_close(void)
{
    open_and_close_often("file");
    int fd = open_path("file", O_RDONLY);
    CHECK_OK(flock(fd, LOCK_EX));
    linger();
    close(fd);
}

TEST(a_close_gives_up_locks_and_is_reported_at_once)
{
    put_file("file", "text", 0644);
    THEN_ANOTHER(lock_and_close(), CHECK_OK(flock(open_path("file", O_RDONLY), LOCK_EX | LOCK_NB)));
    CHECK_OK(wait(NULL));

    int events = CHECK_OK(inotify_init1(IN_NONBLOCK));
    CHECK_OK(inotify_add_watch(events, ".", IN_CLOSE_NOWRITE));
    THEN_ANOTHER(({
                     open_and_close_often("file");
                     int fd = open_path("file", O_RDONLY);
                     CHECK_OK(read(events, scratch, sizeof(scratch)));
                     close(fd);
                 }),
                 CHECK_OK(read(events, scratch, sizeof(scratch))));
}

TEST(the_attributes_of_a_file_just_opened_follow_a_change)
{
    int writer = make_file("file", "text"), fd;
    THEN_ANOTHER((open_and_close_often("file"), fd = open_path("file", O_RDONLY)),
                 write_text(writer, "longer"));
    CHECK_EQ(fd_status(fd).st_size, 6);
}

static unsigned char text_at(size_t offset)
{
    return (unsigned char)(offset % 251);
}

/* A read that moves the access time is never the thread's own to answer. */
static int make_file_read_tomorrow(const char *path, const char *text)
{
    int fd = make_file(path, text);
    CHECK_OK(futimens(fd, (struct timespec[]){{time(NULL) + 24 * 60 * 60, 0}, {0, UTIME_OMIT}}));
    return fd;
}

static int make_text(void)
{
    int fd = make_file_read_tomorrow("text", "");
    for (size_t i = 0; i < TEXT_BYTES; i++)
        scratch[i] = (char)text_at(i);
    CHECK_EQ(pwrite(fd, scratch, TEXT_BYTES, 0), TEXT_BYTES);
    return fd;
}

/* Returns the new offset. */
static size_t read_on(int fd, size_t offset, size_t size)
{
    unsigned char bytes[5000];
    size_t got = (size_t)CHECK_OK(read(fd, bytes, size));
    CHECK_EQ(got, MIN(size, TEXT_BYTES - offset));
    for (size_t i = 0; i < got; i++)
        CHECK_EQ(bytes[i], text_at(offset + i));
    return offset + got;
}

static size_t read_often(int fd, size_t offset)
{
    OFTEN(offset = read_on(fd, offset, 3));
    return offset;
}

TEST(small_reads_under_a_storm_of_signals_skip_and_repeat_no_byte)
{
    static const size_t sizes[] = {1, 1, 13, 1, 0, 2, 4096, 1, 1, 300};
    int fd = make_text();
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(200 * MICROSECOND);
    for (size_t round = 0; round < 20; round++) {
        CHECK_OK(lseek(fd, 0, SEEK_SET));
        for (size_t offset = 0, turn = round; offset < TEXT_BYTES; turn++)
            offset = read_on(fd, offset, sizes[turn % ARRAY_SIZE(sizes)]);
        read_on(fd, TEXT_BYTES, 1);
    }
}

static long io_count(const char *key)
{
    return atol(strchr(strstr(contents("/proc/self/io"), key), ' '));
}

TEST(every_small_read_is_counted)
{
    int fd = make_text();
    size_t offset = read_often(fd, 0);
    OFTEN(CHECK_EQ(pread(fd, scratch, 5, 0), 5));
    long calls = io_count("syscr"), bytes = io_count("rchar");
    read_often(fd, offset);
    OFTEN(CHECK_EQ(pread(fd, scratch, 5, 0), 5));
    /* Reading the counts adds a little to them. */
    calls = io_count("syscr") - calls - 2 * REPEATS;
    bytes = io_count("rchar") - bytes - 8 * REPEATS;
    CHECK(calls >= 0 && calls < 10 && bytes >= 0 && bytes < REPEATS);
}

TEST(the_position_after_small_reads_is_right_for_all_who_share_or_see_it)
{
    char path[64];
    int fd = make_text();
    size_t offset = read_often(fd, 0);
    CHECK_EQ(position(fd), offset);
    offset = read_often(fd, offset);
    IN_CHILD(read_on(fd, offset, 10));
    offset = read_often(fd, offset + 10);
    THEN_ANOTHER(read_often(fd, offset), read_on(fd, offset + (size_t)3 * REPEATS, 10));
    offset = read_often(fd, offset + (size_t)3 * REPEATS + 10);
    CHECK_ERRNO(read(fd, bad_address, 1), EFAULT);
    offset = read_often(fd, offset);
    int copy = CHECK_OK(dup(fd));
    OFTEN(offset = read_on(repeat % 7 ? fd : copy, offset, 1));
    close(copy), close(fd);
    CHECK_ERRNO(read(fd, scratch, 1), EBADF);

    snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", getpid(), fd);
    THEN_ANOTHER(read_often(open_path("text", O_RDONLY), 0),
                 CHECK_EQ(strtol(contents(path) + strlen("pos:"), NULL, 10), 3 * REPEATS));
    close(fd);
    CHECK_ERRNO(read(fd, scratch, 1), EBADF);
}

static int sibling_turn, sibling_fd;

static void read_in_turn(void)
{
    await_turn(&sibling_turn, 1);
    read_on(sibling_fd, (size_t)3 * REPEATS, 10);
    __atomic_store_n(&sibling_turn, 2, __ATOMIC_RELEASE);
}

TEST(threads_that_share_a_descriptor_share_its_position)
{
    sibling_fd = make_text();
    start_thread(read_in_turn);
    linger();
    size_t offset = read_often(sibling_fd, 0);
    __atomic_store_n(&sibling_turn, 1, __ATOMIC_RELEASE);
    await_turn(&sibling_turn, 2);
    read_often(sibling_fd, offset + 10);
}

static int byte_at(int fd, off_t offset)
{
    unsigned char byte;
    return CHECK_OK(pread(fd, &byte, 1, offset)) ? byte : -1;
}

TEST(small_reads_see_writes_growth_truncation_and_mappings)
{
    int writer = make_file_read_tomorrow("file", "abc"), fd = open_path("file", O_RDONLY);
    THEN_ANOTHER(OFTEN(CHECK_EQ(byte_at(fd, 1), 'b')), CHECK_EQ(pwrite(writer, "B", 1, 1), 1));
    CHECK_EQ(byte_at(fd, 1), 'B');
    THEN_ANOTHER(OFTEN(CHECK(byte_at(fd, 2) == 'c' && byte_at(fd, 3) < 0)),
                 CHECK_EQ(pwrite(writer, "d", 1, 3), 1));
    CHECK_EQ(byte_at(fd, 3), 'd');
    THEN_ANOTHER(OFTEN(CHECK_EQ(byte_at(fd, 3), 'd')), CHECK_OK(ftruncate(writer, 2)));
    CHECK_EQ(byte_at(fd, 3), -1);
    OFTEN(CHECK_EQ(byte_at(fd, 0), 'a'));
    char *mapped = map_file(writer, 2, PROT_WRITE, MAP_SHARED);
    OFTEN(CHECK_EQ((*mapped = (char)(repeat % 100), byte_at(fd, 0)), repeat % 100));
}

TEST(a_repeated_question_sees_a_listing_or_a_link_being_used)
{
    make_directory("dir", 0755);
    CHECK_OK(symlink("dir", "link"));
    for (char **path = WORDS("dir", "link"); *path; path++)
        CHECK_OK(utimensat(AT_FDCWD, *path, (struct timespec[]){{1, 0}, {2, 0}}, AT_SYMLINK_NOFOLLOW));
    int dir = open_path("dir", O_RDONLY), link = open_path("link", O_PATH | O_NOFOLLOW);
    OFTEN(CHECK_EQ(path_status("dir").st_atime, 1));
    CHECK_OK(syscall(SYS_getdents64, dir, scratch, 999));
    CHECK_EQ(path_status("dir").st_atime, fd_status(dir).st_atime);
    OFTEN(CHECK_EQ(path_status("link").st_atime, 1));
    CHECK_EQ(size_of("link/missing"), -ENOENT);
    CHECK_EQ(path_status("link").st_atime, fd_status(link).st_atime);
}
