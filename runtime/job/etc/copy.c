#include "runtime/job/etc/copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/content_hash.h"
#include "base/fd.h"
#include "base/path.h"
#include "runtime/job/etc/dpkg.h"
#include "runtime/job/host_files.h"

/* Raise it with any change to what this file or dpkg.c selects, other than by the tables below. */
#define RULES_VERSION 1
#define MAX_FILE_BYTES (64 * MIB)
#define MAX_DEPTH 32

/*
 * These are copied whole, whatever a package says of them, and are all that a host without dpkg gets. Nothing
 * belongs here that names the machine or its users, or in which people keep a password, a token or a proxy's
 * address. Only the name after /etc may have a wildcard.
 */
static const char *const listed[] = {
    /* The loader, and which program a name stands for */
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/ld-musl-*.path",
    "/etc/alternatives",
    /* Certificate authorities and the rules for TLS */
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates.conf",
    "/etc/ca-certificates/extracted",
    "/etc/pki/ca-trust/extracted",
    "/etc/pki/java/cacerts",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/tls/openssl.cnf",
    "/etc/crypto-policies/back-ends",
    /* Tables */
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/locale.alias",
    "/etc/protocols",
    "/etc/services",
    "/etc/mime.types",
    "/etc/inputrc",
    "/etc/fonts",
    "/etc/shells",
    "/etc/papersize",
    "/etc/paperspecs",
    "/etc/xml",
    "/etc/sgml",
    /* Languages */
    "/etc/java",
    "/etc/java-*",
    "/etc/maven/m2.conf",
    "/etc/maven/logging/simplelogger.properties",
    "/etc/python3/debian_config",
    "/etc/python3.*/sitecustomize.py",
    "/etc/perl/Net/libnet.cfg",
    "/etc/R/Makeconf",
    "/etc/R/ldpaths",
    "/etc/R/Renviron",
    "/etc/fpc.cfg",
    "/etc/texmf/web2c",
};

/*
 * These stay out even as a package shipped them, since a site's own packages put its sources, proxies and
 * tokens there. /etc/profile would also replace the PATH of a login shell.
 */
static const char *const withheld[] = {
    "/etc/apt",   "/etc/pip.conf",    "/etc/npmrc",   "/etc/gitconfig",     "/etc/netrc",
    "/etc/conda", "/etc/environment", "/etc/profile", "/etc/ld.so.preload",
};

/* With dpkg, these take the place of what is withheld or generated, so that apt and adduser work. */
static const char *const empty_directories[] = {"/etc/apt", "/etc/apt/apt.conf.d", "/etc/apt/preferences.d",
                                                "/etc/apt/sources.list.d", "/etc/apt/trusted.gpg.d"};
static const char *const pam_defaults[][2] = {
    {"/etc/pam.d/common-account", "account required pam_permit.so\n"},
    {"/etc/pam.d/common-auth", "auth required pam_unix.so\n"},
    {"/etc/pam.d/common-password", "password required pam_unix.so\n"},
    {"/etc/pam.d/common-session", "session required pam_permit.so\n"},
    {"/etc/pam.d/common-session-noninteractive", "session required pam_permit.so\n"},
};

/* Paths are the host's throughout. Without its first slash, a path is that of the copy within `top`. */
struct copier {
    int top;
    struct stamps *stamps;
    struct buffer links; /* each with a NUL: the symlinks in the packages' directories */
    struct error *error;
    int err; /* the first failure */
};

typedef void entry_visitor(struct copier *copier, const char *path, int depth);

static void check(struct copier *copier, long result, const char *path)
{
    if (result < 0 && !copier->err)
        copier->err = error_system(copier->error, (int)-result, "%s", path);
}

/*
 * A file that is gone or unreadable is left out. Any other failure must fail the copy, since that is cached.
 */
static bool check_host(struct copier *copier, long result, const char *path)
{
    if (result != -ENOENT && result != -EACCES && result != -ENOTDIR && result != -ELOOP && result != -EFBIG)
        check(copier, result, path);
    return result >= 0;
}

static bool is_copied(const struct copier *copier, const char *path)
{
    return !faccessat(copier->top, path + 1, F_OK, AT_SYMLINK_NOFOLLOW);
}

static bool is_public(struct copier *copier, const char *path, struct stat *status)
{
    return check_host(copier, stamps_take(copier->stamps, path, status), path) && status->st_mode & S_IROTH &&
           (!S_ISDIR(status->st_mode) || status->st_mode & S_IXOTH);
}

static void make_directory(struct copier *copier, const char *path)
{
    check(copier,
          errno_result(mkdirat(copier->top, path + 1, 0755) ?: fchmodat(copier->top, path + 1, 0755, 0)),
          path);
}

static void make_link(struct copier *copier, const char *path, const char *target)
{
    check(copier, errno_result(symlinkat(target, copier->top, path + 1)), path);
}

/* Without the host's time, caches of the file in /usr would be stale. */
static void make_file(struct copier *copier, const char *path, const void *bytes, const struct stat *status)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, status->st_mtim};
    AUTO_CLOSE int fd = openat(copier->top, path + 1, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    check(copier, fd < 0 ? -errno : fd_write_all(fd, bytes, (size_t)status->st_size), path);
    check(copier, errno_result(fchmod(fd, (status->st_mode & 0755) | S_IRUSR) ?: futimens(fd, times)), path);
}

static bool is_copied_directory(const struct copier *copier, const char *path)
{
    struct stat status;
    return !fstatat(copier->top, path + 1, &status, AT_SYMLINK_NOFOLLOW) && S_ISDIR(status.st_mode);
}

/*
 * Makes the directories above `path`. Returns whether they are all public, and `path` is still to be copied.
 */
static bool prepare(struct copier *copier, const char *path)
{
    char above[PATH_MAX];
    struct stat status;
    if (copier->err || path_matches_any(path, withheld, ARRAY_SIZE(withheld), FNM_LEADING_DIR))
        return false;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(above, sizeof(above), "%.*s", (int)(slash - path), path);
        if (is_copied_directory(copier, above))
            continue;
        if (is_copied(copier, above) || !is_public(copier, above, &status) || !S_ISDIR(status.st_mode))
            return false;
        make_directory(copier, above);
    }
    return !is_copied(copier, path);
}

/* With `package`, only if it is as that shipped it. Some people keep private keys among the certificates. */
static void copy_file(struct copier *copier, const char *path, struct stat *status,
                      const struct dpkg_file *package)
{
    static const char key[] = "PRIVATE KEY-----";
    if (!S_ISREG(status->st_mode))
        return;
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(MAX_FILE_BYTES);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (!check_host(copier, fd < 0 ? -errno : buffer_read_fd(&bytes, fd), path))
        return;
    status->st_size = (off_t)bytes.size;
    if (package ? dpkg_is_as_shipped(package, &bytes)
                : !memmem(buffer_text(&bytes), bytes.size, key, strlen(key)))
        make_file(copier, path, buffer_text(&bytes), status);
}

static bool read_link(const char *path, char target[PATH_MAX])
{
    ssize_t length = readlink(path, target, PATH_MAX - 1);
    target[MAX(length, 0)] = '\0';
    return length > 0;
}

static void for_each_entry(struct copier *copier, const char *directory, entry_visitor *visit, int depth)
{
    char path[PATH_MAX];
    DIR *stream = opendir(directory);
    if (!stream) {
        check_host(copier, -errno, directory);
        return;
    }
    for (const struct dirent *entry; !copier->err && (entry = readdir(stream));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(copier, path_join(directory, entry->d_name, path), depth);
    closedir(stream);
}

/* A symlink at the top is followed, since distributions keep these things in different places. */
static void copy_tree(struct copier *copier, const char *path, int depth)
{
    char target[PATH_MAX];
    struct stat status;
    bool is_link = read_link(path, target);
    if (is_link && depth) {
        make_link(copier, path, target);
        return;
    }
    if (depth > MAX_DEPTH || !is_public(copier, path, &status) || !prepare(copier, path))
        return;
    if (is_link && realpath(path, target) && path_within(target, "/usr")) {
        make_link(copier, path, target);
    } else if (S_ISDIR(status.st_mode)) {
        make_directory(copier, path);
        for_each_entry(copier, path, copy_tree, depth + 1);
    } else {
        copy_file(copier, path, &status, NULL);
    }
}

/* `path` is directly in /etc. */
static void copy_if_listed(struct copier *copier, const char *path, int depth)
{
    char start[PATH_MAX], whole[PATH_MAX];
    for (size_t i = 0; i < ARRAY_SIZE(listed); i++) {
        const char *rest = strchrnul(listed[i] + strlen("/etc/"), '/');
        snprintf(start, sizeof(start), "%.*s", (int)(rest - listed[i]), listed[i]);
        snprintf(whole, sizeof(whole), "%s%s", path, rest);
        if (!fnmatch(start, path, 0))
            copy_tree(copier, whole, depth);
    }
}

static void note_link(struct copier *copier, const char *path, int depth)
{
    char target[PATH_MAX];
    if (read_link(path, target))
        buffer_append(&copier->links, path, strlen(path) + 1);
}

/* A link is judged by its text, so that the result depends on nothing outside /etc. */
static bool copy_link(struct copier *copier, const char *path)
{
    char target[PATH_MAX], place[PATH_MAX];
    if (!read_link(path, target))
        return false;
    path_normalize(path_join(target[0] == '/' ? "/" : PATH_JOIN(path, ".."), target, place));
    if (!(host_files_show(place) || is_copied(copier, place)) || !prepare(copier, path))
        return false;
    make_link(copier, path, target);
    return true;
}

static void copy_directories_and_links(struct copier *copier, const struct buffer *names)
{
    struct stat status;
    buffer_for_each (name, names, char *) {
        if (lstat(*name, &status) || !S_ISDIR(status.st_mode))
            continue;
        if (prepare(copier, *name) && is_public(copier, *name, &status))
            make_directory(copier, *name);
        if (is_copied_directory(copier, *name))
            for_each_entry(copier, *name, note_link, 0);
    }
    check(copier, copier->links.failed ? -ENOMEM : 0, "/etc");
    /* One link can lead to another. */
    for (bool added = true; added;) {
        added = false;
        for (size_t at = 0; at < copier->links.size; at += strlen(copier->links.data + at) + 1)
            added |= copy_link(copier, copier->links.data + at);
    }
}

static void copy_packages(struct copier *copier)
{
    struct stat status;
    CLEANUP(dpkg_contents_free) struct dpkg_contents contents;
    check(copier, dpkg_read(copier->stamps, &contents), DPKG_DIRECTORY);
    if (copier->err)
        return;
    buffer_for_each (file, &contents.files, struct dpkg_file)
        if (file->shipped && prepare(copier, file->path) && is_public(copier, file->path, &status))
            copy_file(copier, file->path, &status, file);
    copy_directories_and_links(copier, &contents.names);

    for (size_t i = 0; contents.files.size && i < ARRAY_SIZE(empty_directories); i++)
        make_directory(copier, empty_directories[i]);
    for (size_t i = 0; is_copied_directory(copier, "/etc/pam.d") && i < ARRAY_SIZE(pam_defaults); i++) {
        status = (struct stat){.st_mode = 0644, .st_size = (off_t)strlen(pam_defaults[i][1])};
        if (!is_copied(copier, pam_defaults[i][0]))
            make_file(copier, pam_defaults[i][0], pam_defaults[i][1], &status);
    }
}

int etc_copy(int directory, struct stamps *stamps, struct error *error)
{
    struct stat status;
    struct copier copier = {directory, stamps, BUFFER_INIT(STAMPS_MAX_BYTES), error, 0};
    make_directory(&copier, "/etc");
    if (is_public(&copier, "/etc", &status)) {
        for_each_entry(&copier, "/etc", copy_if_listed, 0);
        copy_packages(&copier);
    }
    buffer_free(&copier.links);
    return copier.err;
}

static uint64_t hash_table(uint64_t hash, const char *const *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = hash * 3 + content_hash_of_bytes(table[i], strlen(table[i]));
    return hash;
}

uint64_t etc_copy_rules_hash(void)
{
    uint64_t hash = hash_table(RULES_VERSION, listed, ARRAY_SIZE(listed));
    hash = hash_table(hash, withheld, ARRAY_SIZE(withheld));
    hash = hash_table(hash, empty_directories, ARRAY_SIZE(empty_directories));
    for (size_t i = 0; i < ARRAY_SIZE(pam_defaults); i++)
        hash = hash_table(hash, pam_defaults[i], ARRAY_SIZE(pam_defaults[i]));
    return hash;
}
