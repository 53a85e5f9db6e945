/* What a job sees of the host's tree without asking. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "runtime/job/draft.h"

/* Up to here, a copy is cheaper than a mount. */
#define MOST_COPIED_BYTES (96 * KIB)

static const char *const system_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

/*
 * What programs in /usr do not work without, under the names of the usual distributions. Nothing belongs here
 * that names the machine or its users, or in which people keep a password, a token or a proxy's address: so
 * not pip.conf, npmrc, gitconfig, wgetrc, apt, maven/settings.xml, perl/CPAN, php, profile or environment,
 * and neither ssl nor pki as a whole.
 */
static const char *const settings[] = {
    /* The loader, and which program a name stands for */
    "/etc/ld.so.cache",
    "/etc/alternatives",
    /* Certificate authorities and the rules for TLS */
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/openssl.cnf",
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
    /* Languages */
    "/etc/maven/m2.conf",
    "/etc/maven/logging/simplelogger.properties",
    "/etc/python3/debian_config",
    "/etc/perl/Net/libnet.cfg",
    "/etc/R/Makeconf",
    "/etc/R/ldpaths",
    "/etc/R/Renviron",
    "/etc/fpc.cfg",
};

/* The same, where a name in /etc carries a version: a pattern for that name, and the rest of the path. */
static const struct {
    const char *pattern, *rest;
} versioned_settings[] = {
    {"ld-musl-*.path", ""},
    {"java", ""},
    {"java-*", ""},
    {"python3.*", "/sitecustomize.py"},
};

static void add_bind(struct job_draft *draft, const char *source, const char *destination)
{
    struct oci_mount mount = {
        .type = OCI_MOUNT_BIND,
        .destination = draft_text(draft, "%s", destination),
        .source = draft_text(draft, "%s", source),
        .flags = MS_REC | MS_NOSUID | MS_NODEV,
        .copy_on_write = true,
        .public_only = true,
        .stand_in = {.given = true},
    };
    buffer_append(&draft->mounts, &mount, sizeof(mount));
}

/* Returns whether it was text, and has been copied. Without its time, caches of it in /usr would be stale. */
static bool add_copy(struct job_draft *draft, const char *source, const char *destination,
                     struct timespec modified)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MOST_COPIED_BYTES);
    AUTO_CLOSE int fd = open(source, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || buffer_read_fd(&text, fd) || strlen(buffer_text(&text)) != text.size)
        return false;
    struct oci_file file = {
        .path = draft_text(draft, "%s", destination),
        .mode = S_IFREG | 0644,
        .text = draft_copy(draft, buffer_text(&text), text.size + 1),
        .modified = modified,
    };
    buffer_append(&draft->files, &file, sizeof(file));
    return true;
}

/* Leaves out what is missing, and what not every user of the host may read. */
static void add_path(struct job_draft *draft, const char *path)
{
    char real[PATH_MAX];
    struct stat status;
    if (lstat(path, &status))
        return;
    const char *source = S_ISLNK(status.st_mode) ? realpath(path, real) : path;
    if (!source || (source == real && stat(real, &status)) || !(status.st_mode & S_IROTH))
        return;

    if (!strncmp(source, "/usr/", strlen("/usr/"))) {
        draft_add_file(draft, path, S_IFLNK | 0777, source);
        return;
    }
    bool is_file = S_ISREG(status.st_mode);
    if (is_file && (size_t)status.st_size < MOST_COPIED_BYTES &&
        add_copy(draft, source, path, status.st_mtim))
        return;
    if (is_file || S_ISDIR(status.st_mode))
        add_bind(draft, source, path);
}

static void add_versioned_settings(struct job_draft *draft)
{
    DIR *folder = opendir("/etc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        for (size_t i = 0; i < ARRAY_SIZE(versioned_settings); i++)
            if (!fnmatch(versioned_settings[i].pattern, entry->d_name, 0))
                add_path(draft, draft_text(draft, "/etc/%s%s", entry->d_name, versioned_settings[i].rest));
    closedir(folder);
}

void draft_add_host_files(struct job_draft *draft)
{
    for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++)
        add_path(draft, system_folders[i]);
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        add_path(draft, settings[i]);
    add_versioned_settings(draft);
}
