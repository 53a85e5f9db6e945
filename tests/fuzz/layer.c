/*
 * An input is a layer, which `csbx changes` lists, shows as a diff and applies to a small tree. One that
 * starts with "#" is a script for a layer of version 2, since no mutation would pass its checksum. A line of
 * it is
 *
 *   TYPE PATH [TARGET]    an entry, with tar's letter; a regular file's TARGET is its contents
 *   saw PATH              a true record of what the tree has there
 *   KEY PATH [VALUE]      any other record
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/content_hash.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/tar.h"
#include "protocol/changes_layer.h"
#include "rootfs-tools/commands.h"
#include "tests/fuzz/support/target.h"

#define WORLD "/mnt"
#define TREE WORLD "/tree"
#define OUTSIDE WORLD "/outside"
#define LAYER "/mnt/layer"
#define CONTENTS "old\n"

static uint64_t sum;
static bool has_draft;

/* Only the fuzzer's own directory stays writable, so that a fault cannot reach the host's files. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    char own[PATH_MAX];
    target_isolate();
    REQUIRE(realpath("/proc/self/exe", own));
    *basename(own) = '\0';
    struct mount_attr closed = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    struct mount_attr open = {.attr_clr = MOUNT_ATTR_RDONLY};
    REQUIRE(!mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &closed, sizeof(closed)));
    REQUIRE(!mount(own, own, NULL, MS_BIND, NULL) && !mount_setattr(AT_FDCWD, own, 0, &open, sizeof(open)));
    REQUIRE(freopen("/dev/null", "w", stdout));
    /* Running git and diff would take most of the time. */
    REQUIRE(!setenv("PATH", WORLD, 1) && !setenv("TMPDIR", WORLD, 1));
    log_redirect(-1);
    return 0;
}

static void write_file(const char *path, const void *bytes, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    REQUIRE(fd >= 0 && !fd_write_all(fd, bytes, size));
}

static void make_world(void)
{
    static const char *const directories[] = {OUTSIDE, TREE, TREE "/d", TREE "/d/e", TREE "/.git"};
    static const char *const files[] = {OUTSIDE "/f", TREE "/f", TREE "/d/f", TREE "/.git/HEAD"};
    REQUIRE(!mount("none", WORLD, "tmpfs", 0, "size=8M"));
    umask(022);
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        REQUIRE(!mkdir(directories[i], 0755));
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        write_file(files[i], CONTENTS, strlen(CONTENTS));
    REQUIRE(!symlink(OUTSIDE, TREE "/s") && !link(OUTSIDE "/f", TREE "/h"));
}

static void add_origin(struct buffer *manifest, const char *path)
{
    char host[PATH_MAX];
    struct stat status;
    snprintf(host, sizeof(host), TREE "/%s", path);
    if (lstat(host, &status))
        return;
    const char *bytes = S_ISREG(status.st_mode) ? CONTENTS : S_ISLNK(status.st_mode) ? OUTSIDE : "";
    const struct changes_origin origin = {status.st_mode, .size = strlen(bytes),
                                          .contents = content_hash_of_bytes(bytes, strlen(bytes))};
    changes_append_record(manifest,
                          (struct changes_record){CHANGES_WAS, changes_format_origin(&origin).text, path});
}

static void add_entry(struct buffer *layer, char type, const char *path, const char *target)
{
    AUTO_BUFFER struct buffer pax = BUFFER_INIT(MIB);
    size_t size = type == REGTYPE ? strlen(target) : 0;
    const char *link = type == LNKTYPE || type == SYMTYPE ? target : NULL;
    tar_append_header(
        layer, (struct tar_entry){type, path, link, .mode = type == DIRTYPE ? 0755 : 0644, .size = size},
        &pax);
    buffer_append(layer, target, size);
    buffer_align(layer, TAR_BLOCK_BYTES);
}

static void run_script(struct buffer *layer, char *script)
{
    AUTO_BUFFER struct buffer manifest = BUFFER_INIT(GIB);
    strsep(&script, "\n");
    for (char *line; (line = strsep(&script, "\n"));) {
        const char *key = strsep(&line, " "), *path = strsep(&line, " ") ?: "", *value = line ?: "";
        if (strlen(key) == 1)
            add_entry(layer, *key, path, value);
        else if (!strcmp(key, "saw"))
            add_origin(&manifest, path);
        else
            changes_append_record(&manifest, (struct changes_record){key, value, path});
    }
    buffer_extend(layer, 2 * TAR_BLOCK_BYTES);
    buffer_append(layer, buffer_text(&manifest), manifest.size);
    buffer_align(layer, TAR_BLOCK_BYTES);
    size_t context = layer->size;
    changes_append_record(layer, (struct changes_record){CHANGES_SOURCE, TREE, ""});
    changes_append_record(layer, (struct changes_record){CHANGES_RESULT, TREE "/log", ""});
    struct changes_footer footer = {manifest.size, layer->size - context, 0};
    buffer_align(layer, TAR_BLOCK_BYTES);
    footer.checksum = content_hash_of_bytes(layer->data, layer->size);
    changes_append_footer(layer, &footer);
}

static int add_to_sum(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    const uint64_t facts[] = {status->st_ino,
                              status->st_mode,
                              status->st_uid,
                              (uint64_t)status->st_size,
                              (uint64_t)status->st_mtim.tv_sec,
                              (uint64_t)status->st_mtim.tv_nsec};
    sum += hash_bytes(hash_bytes(0, path, strlen(path)), facts, sizeof(facts));
    has_draft |= !!strstr(path, "/.csbx-apply");
    return 0;
}

static uint64_t fingerprint(const char *directory)
{
    sum = 0;
    has_draft = false;
    nftw(directory, add_to_sum, 16, FTW_PHYS);
    return sum;
}

/* The tree changes only if the command may change it and says that it has. */
static void run(char *first, char *second, char *third)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGXFSZ};
    struct sigaction fuzzers[ARRAY_SIZE(signals)];
    char *words[] = {"changes", LAYER, first, second, third, NULL};
    struct error error = {0};
    uint64_t before = fingerprint(TREE);
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        sigaction(signals[i], NULL, &fuzzers[i]);
    optind = 0;
    int err = archive_changes(3 + !!second + !!third, words, &error);
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        sigaction(signals[i], &fuzzers[i], NULL);

    REQUIRE(!err || (err == -error.code && *error.text));
    bool applied = second && (!err || err == -ENODATA);
    REQUIRE((fingerprint(TREE) == before || applied) && !has_draft);
    REQUIRE(access(TREE "/.git/hooks/pre-commit", F_OK) || !access(TREE "/.git/hooks/pre-commit/", F_OK));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer input = BUFFER_INIT(GIB), built = BUFFER_INIT(GIB);
    make_world();
    buffer_append(&input, data, size);
    if (size && *data == '#')
        run_script(&built, input.data);
    write_file(LAYER, built.size ? built.data : buffer_text(&input), built.size ?: size);
    buffer_free(&input);
    buffer_free(&built);

    uint64_t outside = fingerprint(OUTSIDE);
    run(size % 3 == 0 ? "--diff" : size % 3 == 1 ? "--json" : "--all=false", NULL, NULL);
    run("--apply", TREE, size % 2 ? "--force" : NULL);
    REQUIRE(fingerprint(OUTSIDE) == outside && !memory_in_use());
    /* This fails if a descriptor has been left open. */
    REQUIRE(!umount(WORLD));
    return 0;
}
