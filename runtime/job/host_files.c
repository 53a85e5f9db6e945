#include "runtime/job/host_files.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/path.h"
#include "runtime/job/etc/cache.h"
#include "runtime/job/etc/dpkg.h"
#include "runtime/mounts/sources.h"

static const char *const host_directories[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    /* What packages generate from their own files, and their programs read: formats, indexes, dictionaries */
    "/var/lib/texmf",
    "/var/lib/ghostscript",
    "/var/lib/ghc",
    "/var/lib/gems",
    "/var/lib/aspell",
    "/var/lib/ispell",
    "/var/cache/fontconfig",
};

/* apt, debconf and ucf start empty: the host's have its sources and its administrator's answers. */
static const char *const package_directories[] = {
    "/var/cache/apt/archives/partial",
    "/var/cache/debconf",
    "/var/lib/apt/lists/partial",
    "/var/lib/ucf/cache",
    "/var/log/apt",
};

/* The host's own are closed to other users, and so to the job. */
static const char *const package_locks[] = {DPKG_DIRECTORY "/lock", DPKG_DIRECTORY "/lock-frontend",
                                            DPKG_DIRECTORY "/triggers/Lock"};

/* Tools that are installed in /usr or /usr/local keep their machine-wide credentials in these. */
static const char *const credentials[] = {
    "/usr/etc/npmrc",
    "/usr/local/etc/npmrc",
    "/usr/pip.conf",
    "/usr/local/pip.conf",
    "/usr/local/etc/gitconfig",
    "/usr/local/etc/wgetrc",
    "/usr/local/cargo/credentials",
    "/usr/local/cargo/credentials.toml",
};

/* `source` has to live as long as the draft's config. */
static void add_bind(struct job_draft *draft, char *source, const char *destination)
{
    struct oci_mount mount = {
        .type = OCI_MOUNT_BIND,
        .destination = draft_text(draft, "%s", destination),
        .source = source,
        .flags = MS_REC | MS_NOSUID | MS_NODEV,
        .copy_on_write = true,
        .public_only = true,
        .stand_in = {.given = true},
    };
    buffer_append(&draft->mounts, &mount, sizeof(mount));
}

static bool is_public_directory(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode) && status.st_mode & S_IROTH &&
           status.st_mode & S_IXOTH;
}

static void add_directory(struct job_draft *draft, const char *path)
{
    char real[PATH_MAX];
    if (!is_public_directory(path) || !realpath(path, real))
        return;
    if (strcmp(real, path) != 0 && path_within(real, "/usr"))
        draft_add_file(draft, path, S_IFLNK | 0777, real);
    else
        add_bind(draft, draft_text(draft, "%s", real), path);
}

static void add_package_database(struct job_draft *draft)
{
    if (!is_public_directory(DPKG_DIRECTORY) || !is_public_directory(DPKG_DIRECTORY "/triggers"))
        return;
    add_bind(draft, DPKG_DIRECTORY, DPKG_DIRECTORY);
    for (size_t i = 0; i < ARRAY_SIZE(package_directories); i++)
        draft_add_file(draft, package_directories[i], S_IFDIR | 0755, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(package_locks); i++)
        draft_add_file(draft, package_locks[i], S_IFREG | 0640, NULL);
}

/* Puts an empty file in its place, unless the job cannot get there anyway. */
static void blank_file(struct job_draft *draft, const char *path)
{
    char real[PATH_MAX];
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) || !realpath(path, real) ||
        !path_within(real, "/usr"))
        return;
    for (const char *slash = real; (slash = strchr(slash + 1, '/'));)
        if (!is_public_directory(draft_text(draft, "%.*s", (int)(slash - real), real)))
            return;
    draft_add_file(draft, real, S_IFREG | 0644, NULL);
}

int host_files_add(struct job_draft *draft, const struct policy *policy, struct error *error)
{
    static char etc[PATH_MAX];
    if (etc_cache_get(policy->scratch, etc, error))
        return -error->code;
    add_bind(draft, etc, "/etc");
    mount_sources_set_provisional(etc, etc_cache_confirm);
    for (size_t i = 0; i < ARRAY_SIZE(host_directories); i++)
        add_directory(draft, host_directories[i]);
    add_package_database(draft);
    for (size_t i = 0; i < ARRAY_SIZE(credentials); i++)
        blank_file(draft, credentials[i]);
    return 0;
}

bool host_files_show(const char *path)
{
    return path_matches_any(path, host_directories, ARRAY_SIZE(host_directories), FNM_LEADING_DIR);
}
