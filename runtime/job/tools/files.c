#include "runtime/job/tools/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/path.h"

#define MATCHES(name, patterns) path_matches_any(name, patterns, ARRAY_SIZE(patterns), FNM_CASEFOLD)

/* The only names with a leading dot that a toolchain needs. */
static const char *const needed_dot_names[] = {".bin", ".libs", ".pnpm"};

static const char *const private_directories[] = {"secret", "secrets", "credentials", "tokens",
                                                  "keys",   "private", "log",         "logs"};

static const char *const private_files[] = {
    "*token*",
    "*secret*",
    "*credential*",
    "*password*",
    "*passwd*",
    "*history*",
    "*api[-_]key*",
    "*apikey*",
    "auth.*",
    "id_*",
    "*.key",
    "*key.pem",
    "*.env",
    "*.log",
    "npmrc",
    "condarc",
    "netrc",
    "pip.conf",
    "settings.xml",
    "gradle.properties",
    /* People export keys in a virtual environment's scripts. The job's environment is active without them. */
    "activate",
    "activate.*",
    "preactivate",
    "postactivate",
};

/* Code can have any name: libhistory.a, token.h. */
static const char *const code_files[] = {"*.so",  "*.so.*", "*.a",  "*.h", "*.hpp",
                                         "*.jar", "*.dll",  "*.py", "*.js"};

bool tool_file_is_program(const char *path)
{
    char start[5];
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) &&
           status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH) &&
           fd_read_text(AT_FDCWD, path, start, sizeof(start)) > 0 &&
           (!strcmp(start, "\177ELF") || !strncmp(start, "#!", 2));
}

bool tool_file_is_private(const char *path)
{
    const char *name = basename(path);
    struct stat status;
    if (name[0] == '.')
        return !MATCHES(name, needed_dot_names);
    bool private_directory = MATCHES(name, private_directories);
    bool private_file = MATCHES(name, private_files) && !MATCHES(name, code_files);
    if ((!private_directory && !private_file) || lstat(path, &status))
        return false;
    return S_ISDIR(status.st_mode) ? private_directory : !tool_file_is_program(path);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each name in the pattern. */
void tool_file_for_each(const char *directory, const char *pattern, tool_file_visitor *visit, void *context)
{
    char first[NAME_MAX + 1], path[PATH_MAX];
    const char *rest = strchrnul(pattern, '/');
    snprintf(first, sizeof(first), "%.*s", (int)(rest - pattern), pattern);
    AUTO_CLOSE int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return;
    fd_take(&fd);
    for (const struct dirent *entry; (entry = readdir(stream));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || fnmatch(first, name, 0))
            continue;
        if (*rest)
            tool_file_for_each(path_join(directory, name, path), rest + 1, visit, context);
        else
            visit(context, path_join(directory, name, path));
    }
    closedir(stream);
}
