/*
 * Seeded random file operations, with a transcript that must be the same on every file system. It holds no
 * inode number, time, listing order, or size or link count of a directory.
 *
 *   ABI_TRANSCRIPT  the absolute path to write the transcript to
 *   ABI_SEED        picks the operations
 *   ABI_STEPS       how many
 *   ABI_START       the absolute path of a directory to work in, empty or filled by an earlier run; it gets
 *                   mode 0777
 *
 * No path or symlink holds ".." or starts at the root, so nothing outside the directory is touched. Sticky
 * bits and hard links by a user are left out because sysctls change their rules, and set-id bits because a
 * bind mount does not keep them.
 */
#include "tests/abi/support.h"

#include <grp.h>
#include <sys/xattr.h>

#define DEFAULT_STEPS 4000
#define DIRECTORIES "ab"
#define FILES "fgh"
#define LARGEST_OFFSET 20000
#define LARGEST_TRANSFER 9000
#define PICK(...) \
    ({ \
        const int choices[] = {__VA_ARGS__}; \
        choices[below(ARRAY_SIZE(choices))]; \
    })

/* Drawn before the operation runs, so that the order in which C evaluates arguments does not matter. */
struct step {
    char path[16], other[16];
    const char *attribute;
    int *held;
    int offset, size, mode, owner, group;
};

static uint64_t random_state;
static FILE *transcript;
static int held[4], successes, errors;
static char pattern[LARGEST_TRANSFER + 256];

static int below(int bound)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (int)(random_state >> 33) % bound;
}

/* Most names come from `usual`, so that operations often find the kind of file that they need. */
static char random_name(const char *usual)
{
    const char *names = below(15) ? usual : DIRECTORIES FILES;
    return names[below((int)strlen(names))];
}

static void random_path(char *path, const char *usual)
{
    for (int depth = PICK(0, 0, 0, 1, 1, 1, 2); depth > 0; depth--)
        path += sprintf(path, "%c/", random_name(DIRECTORIES));
    path += sprintf(path, "%c", random_name(usual));
    if (!below(25))
        sprintf(path, "%s", below(2) ? "/" : "/.");
}

/* Records a call's result and says whether it succeeded. */
static bool record(long result)
{
    if (result < 0)
        fprintf(transcript, " = %s", strerrorname_np(errno));
    else
        fprintf(transcript, " = %ld", result);
    *(result < 0 ? &errors : &successes) += 1;
    return result >= 0;
}

/* Records a result that is a count of bytes in `scratch`. */
static void record_bytes(long count)
{
    uint32_t sum = 0;
    for (long i = 0; i < count; i++)
        sum = sum * 31 + (unsigned char)scratch[i];
    if (record(count))
        fprintf(transcript, " sum %x", sum);
}

static void record_status(int result, const struct stat *status)
{
    if (!record(result))
        return;
    fprintf(transcript, " mode %o owner %u:%u", status->st_mode, status->st_uid, status->st_gid);
    if (!S_ISDIR(status->st_mode))
        fprintf(transcript, " size %ld links %lu", status->st_size, status->st_nlink);
}

/* Records the choice of flags, and returns it. */
static int noted(int flags)
{
    fprintf(transcript, " flags %#o", flags);
    return flags;
}

static int open_recorded(const struct step *step, int flags)
{
    int fd = open(step->path, noted(flags), step->mode);
    record(fd < 0 ? -1 : 0);
    return fd;
}

static void try_write(const struct step *step)
{
    int fd = open_recorded(step, O_WRONLY | PICK(O_CREAT, O_CREAT | O_EXCL, O_CREAT | O_TRUNC, O_APPEND, 0));
    if (fd < 0)
        return;
    record(pwrite(fd, pattern + below(256), step->size, step->offset));
    CHECK_OK(close(fd));
}

static void try_read(const struct step *step)
{
    int fd = open_recorded(step, PICK(O_RDONLY, O_RDONLY, O_NOFOLLOW, O_DIRECTORY));
    if (fd < 0)
        return;
    record_bytes(read(fd, scratch, sizeof(scratch)));
    CHECK_OK(close(fd));
}

static void try_truncate(const struct step *step)
{
    record(truncate(step->path, step->offset));
}

static void try_mkdir(const struct step *step)
{
    record(mkdir(step->path, step->mode));
}

static void try_rmdir(const struct step *step)
{
    record(rmdir(step->path));
}

static void try_unlink(const struct step *step)
{
    record(unlink(step->path));
}

static void try_rename(const struct step *step)
{
    int flags = noted(PICK(0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE));
    record(renameat2(AT_FDCWD, step->path, AT_FDCWD, step->other, flags));
}

static void try_link(const struct step *step)
{
    CHECK_OK(seteuid(0));
    record(linkat(AT_FDCWD, step->path, AT_FDCWD, step->other, noted(PICK(0, AT_SYMLINK_FOLLOW))));
}

static void try_symlink(const struct step *step)
{
    record(symlink(step->other, step->path));
}

static void try_chmod(const struct step *step)
{
    record(chmod(step->path, step->mode));
}

static void try_chown(const struct step *step)
{
    record(fchownat(AT_FDCWD, step->path, step->owner, step->group, noted(PICK(0, AT_SYMLINK_NOFOLLOW))));
}

static void try_stat(const struct step *step)
{
    struct stat status;
    record_status(stat(step->path, &status), &status);
    record_status(lstat(step->path, &status), &status);
    record_bytes(readlink(step->path, scratch, PATH_MAX));
}

static void try_list(const struct step *step)
{
    const char *names = listing(step->path);
    if (record(names ? 0 : -1))
        fprintf(transcript, " [%s]", names);
}

static void try_setxattr(const struct step *step)
{
    int flags = noted(PICK(0, 0, XATTR_CREATE, XATTR_REPLACE));
    record(setxattr(step->path, step->attribute, pattern + below(256), step->size % 40, flags));
}

static void try_getxattr(const struct step *step)
{
    record_bytes(getxattr(step->path, step->attribute, scratch, 30));
    long size = listxattr(step->path, scratch, PATH_MAX);
    record(size < 0 ? -1 : memmem(scratch, size, step->attribute, strlen(step->attribute)) != NULL);
}

static void try_removexattr(const struct step *step)
{
    record(removexattr(step->path, step->attribute));
}

static void try_hold(const struct step *step)
{
    int fd = open_recorded(step, PICK(O_RDONLY, O_RDWR, O_RDWR | O_CREAT, O_WRONLY | O_APPEND));
    if (fd < 0)
        return;
    if (*step->held >= 0)
        CHECK_OK(close(*step->held));
    *step->held = fd;
}

static void try_held_write(const struct step *step)
{
    record(write(*step->held, pattern + below(256), step->size));
}

static void try_held_read(const struct step *step)
{
    struct stat status;
    record_status(fstat(*step->held, &status), &status);
    record_bytes(pread(*step->held, scratch, step->size, step->offset));
}

static void try_held_change(const struct step *step)
{
    record(ftruncate(*step->held, step->offset));
    record(fchmod(*step->held, step->mode));
}

static void try_held_child(const struct step *step)
{
    record(mkdirat(*step->held, step->path, step->mode));
}

static const struct operation {
    const char *name;
    void (*run)(const struct step *);
    /* Out of 10. */
    int weight;
    int percent_on_directories;
} operations[] = {
    {"write", try_write, 10, 0},
    {"read", try_read, 6, 0},
    {"truncate", try_truncate, 2, 0},
    {"mkdir", try_mkdir, 5, 100},
    {"rmdir", try_rmdir, 4, 60},
    {"unlink", try_unlink, 6, 25},
    {"rename", try_rename, 10, 30},
    {"link", try_link, 3, 0},
    {"symlink", try_symlink, 2, 20},
    {"chmod", try_chmod, 3, 30},
    {"chown", try_chown, 3, 30},
    {"stat", try_stat, 5, 30},
    {"list", try_list, 3, 100},
    {"setxattr", try_setxattr, 4, 30},
    {"getxattr", try_getxattr, 3, 30},
    {"removexattr", try_removexattr, 1, 30},
    {"hold", try_hold, 3, 20},
    {"held_write", try_held_write, 3, 0},
    {"held_read", try_held_read, 3, 0},
    {"held_change", try_held_change, 1, 0},
    {"held_child", try_held_child, 1, 100},
};

static const struct operation *random_operation(void)
{
    for (;;) {
        const struct operation *operation = &operations[below(ARRAY_SIZE(operations))];
        if (below(10) < operation->weight)
            return operation;
    }
}

static void take_step(int number)
{
    const struct operation *operation = random_operation();
    struct step step;
    const char *usual = below(100) < operation->percent_on_directories ? DIRECTORIES : FILES;
    random_path(step.path, usual);
    random_path(step.other, usual);
    step.attribute = below(2) ? "user.one" : "user.two";
    step.held = &held[below(ARRAY_SIZE(held))];
    step.offset = below(2) ? below(LARGEST_OFFSET) : 0;
    step.size = below(below(2) ? LARGEST_TRANSFER : 20);
    step.mode = PICK(0777, 0777, 0777, 0755, 0666, 0644, 0700, 0070, 0555, 0333, 0);
    step.owner = PICK(-1, 0, USER, USER, OTHER_USER);
    step.group = PICK(-1, 0, USER, OTHER_USER);
    uid_t user = PICK(0, 0, USER);
    fprintf(transcript, "\n%d uid %u %s (%s, %s, %s, held %td, at %d, size %d, mode %o, owner %d:%d)", number,
            user, operation->name, step.path, step.other, step.attribute, step.held - held, step.offset,
            step.size, step.mode, step.owner, step.group);
    CHECK(!setegid(user) && !seteuid(user));
    operation->run(&step);
    CHECK(!seteuid(0) && !setegid(0));
}

/* Records all that is in the working directory. */
static void record_tree(int depth) // NOLINT(misc-no-recursion): as deep as the tree that the test made
{
    const char *found = listing(".");
    char *names = found ? strdup(found) : NULL, *rest = names;
    CHECK(names);
    for (const char *name; (name = strtok_r(rest, " ", &rest));) {
        struct step step = {.attribute = "user.one"};
        snprintf(step.path, sizeof(step.path), "%s", name);
        fprintf(transcript, "\ntree %*s%s", 2 * depth, "", name);
        try_stat(&step);
        try_getxattr(&step);
        try_read(&step);
        if (S_ISDIR(path_status(name).st_mode)) {
            CHECK_OK(chdir(name));
            record_tree(depth + 1);
            CHECK_OK(chdir(".."));
        }
    }
    free(names);
}

static long setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 0) : fallback;
}

/* Returns the transcript. */
static char *run_in(const char *directory)
{
    char *text;
    size_t size;
    int home = open_path(".", O_PATH);
    CHECK((transcript = open_memstream(&text, &size)));
    CHECK_OK(chdir(directory));
    CHECK_OK(chmod(".", 0777));
    random_state = setting("ABI_SEED", 1);
    memset(held, -1, sizeof(held));
    for (size_t i = 0; i < sizeof(pattern); i++)
        pattern[i] = (char)below(256);
    fprintf(transcript, "seed %ld", setting("ABI_SEED", 1));
    for (int number = 0; number < setting("ABI_STEPS", DEFAULT_STEPS); number++)
        take_step(number);
    record_tree(0);
    fputc('\n', transcript);
    CHECK_EQ(fclose(transcript), 0);
    CHECK_OK(fchdir(home));
    return text;
}

static void check_same_lines(char *first, char *second)
{
    while (first && second)
        check_string(__FILE__, __LINE__, "the second run", strsep(&second, "\n"), strsep(&first, "\n"));
    CHECK(!first && !second);
}

TEST(one_seed_gives_one_transcript)
{
    const char *start = getenv("ABI_START"), *output = getenv("ABI_TRANSCRIPT");
    need_root();
    CHECK_OK(setgroups(0, NULL));
    CHECK_OK(setegid(0));
    umask(0);
    /* The test runs in a directory of its own, which is removed. */
    CHECK(!start || *start == '/');
    CHECK(!output || *output == '/');
    make_directory("first", 0777);
    make_directory("second", 0777);
    char *text = run_in(start ? start : "first");
    if (output)
        write_text(open_path(output, O_WRONLY | O_CREAT | O_TRUNC), text);
    long expected = setting("ABI_STEPS", DEFAULT_STEPS) / 20;
    CHECK(successes >= expected && errors >= expected);
    if (!start)
        check_same_lines(text, run_in("second"));
}
