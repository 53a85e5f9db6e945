#include "runtime/job/tools/installations.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "runtime/job/tools/files.h"

#define MATCHES(name, patterns) path_matches_any(name, patterns, ARRAY_SIZE(patterns), 0)

static const char *const program_directories[] = {"bin", "sbin", "condabin"};

/* Beside a directory of programs, any of these shows that they are part of an installation. */
static const char *const signs[] = {"lib",        "lib64",      "libexec", "share",
                                    "pyvenv.cfg", "conda-meta", "pkg/tool"};

/* The parts that are shown of an installation that has `sign`. */
static const struct {
    const char *sign, *parts[12];
} layouts[] = {
    {".", {"bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "*-linux-*", "pyvenv.cfg"}},
    {"conda-meta",
     {"condabin", "compiler_compat", "fonts", "go", "plugins", "etc/fonts", "ssl/cacert.pem", "ssl/cert.pem",
      "ssl/openssl.cnf"}},
    /* Go, a JDK and Maven */
    {"pkg/tool", {"api", "misc", "pkg", "src", "go.env", "VERSION"}},
    {"release",
     {"release", "jmods", "jre", "conf/security", "conf/logging.properties", "conf/jaxp.properties"}},
    {"bin/m2.conf", {"boot", "conf/logging"}},
};

/* Settings that lie deeper in those parts. */
static const char *const deep_settings[] = {"lib/node_modules/npm/npmrc", "lib/R/etc/Renviron.site",
                                            "lib/python*/site-packages/.env",
                                            "jre/lib/management/jmxremote.password"};

/* What is in /opt or comes from SDKMAN can have any layout, so there all directories are shown but these. */
static const char *const free_layouts[] = {"/opt/*", "*/candidates/*/*"};
static const char *const data_directories[] = {"etc",   "conf*", "settings", "*.d",    "ssl",
                                               "certs", "var",   "data",     "db",     "run",
                                               "tmp",   "temp",  "home",     "backup*"};

static void add_program(struct tool_view *view, const char *path);

static bool has(const char *top, const char *name)
{
    return !access(PATH_JOIN(top, name), F_OK);
}

static bool is_directory(const char *path)
{
    struct stat status;
    return !lstat(path, &status) && S_ISDIR(status.st_mode);
}

static bool is_data_directory(const char *path)
{
    return MATCHES(strrchr(path, '/') + 1, data_directories) && is_directory(path);
}

static void mask(void *view, const char *path)
{
    tool_view_add(view, TOOL_MASKED, path);
}

static void mask_if_private(void *view, const char *path)
{
    if (tool_file_is_private(path))
        mask(view, path);
}

static void mask_if_data(void *view, const char *path)
{
    if (is_data_directory(path))
        mask(view, path);
}

void tools_add_code(struct tool_view *view, const char *path)
{
    tool_view_add(view, TOOL_READ_ONLY, path);
    tool_file_for_each(path, "*", mask_if_private, view);
}

static void add_part(void *view, const char *path)
{
    tools_add_code(view, path);
}

static void add_free_part(void *view, const char *path)
{
    bool is_code = is_directory(path) || tool_file_is_program(path) || !fnmatch("*.jar", path, 0);
    if (is_code && !tool_file_is_private(path) && !is_data_directory(path))
        tools_add_code(view, path);
}

static void add_if_link(void *view, const char *path)
{
    struct stat status;
    if (!lstat(path, &status) && S_ISLNK(status.st_mode))
        add_program(view, path);
}

static void add_any_program(void *view, const char *path)
{
    add_program(view, path);
}

/* Reads the absolute path that follows `key` at the start of a line, near the start of `file`. */
static bool read_path(const char *file, const char *key, const char *ends, char out[PATH_MAX])
{
    char text[PATH_MAX];
    struct stat status;
    if (stat(file, &status) || !S_ISREG(status.st_mode) ||
        fd_read_text(AT_FDCWD, file, text, sizeof(text)) < 0)
        return false;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        line += strlen(key) + strspn(line + strlen(key), " \t=");
        snprintf(out, PATH_MAX, "%.*s", (int)strcspn(line, ends), line);
        return out[0] == '/';
    }
    return false;
}

/* NOLINTBEGIN(misc-no-recursion): each program and installation is visited once, and their number is bounded.
 */

void tools_add_installation(struct tool_view *view, const char *top)
{
    char base[PATH_MAX];
    if (tool_view_is_shared(view, top) || !tool_view_visit(view, top))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
        for (const char *const *part = layouts[i].parts; *part && has(top, layouts[i].sign); part++)
            tool_file_for_each(top, *part, add_part, view);
    if (MATCHES(top, free_layouts) && !has(top, "pyvenv.cfg") && !has(top, "conda-meta"))
        tool_file_for_each(top, "*", add_free_part, view);
    for (size_t i = 0; i < ARRAY_SIZE(deep_settings); i++)
        tool_file_for_each(top, deep_settings[i], mask, view);
    /* Installers know a conda prefix by it. Its files have the history, variables and channels' tokens. */
    tool_view_add(view, TOOL_DIRECTORY, PATH_JOIN(top, "conda-meta"));

    tool_file_for_each(top, "bin/*", add_if_link, view);
    if (read_path(PATH_JOIN(top, "pyvenv.cfg"), "home", "\r", base))
        add_program(view, PATH_JOIN(base, "python3"));
}

static bool is_installation(const struct tool_view *view, const char *top)
{
    bool found = MATCHES(top, free_layouts);
    for (size_t i = 0; !found && i < ARRAY_SIZE(signs); i++)
        found = has(top, signs[i]);
    return found && !tool_view_is_shared(view, top);
}

/* Adds what the real `directory` of programs is a part of. Returns false if its programs stand alone. */
static bool add_surroundings(struct tool_view *view, const char *directory)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s/", directory);
    char *modules = strstr(copy, "/node_modules/");
    if (modules) {
        modules[strlen("/node_modules")] = '\0';
        if (tool_view_visit(view, copy))
            tools_add_code(view, copy);
        return true;
    }
    if (MATCHES(strrchr(directory, '/') + 1, program_directories)) {
        const char *top = dirname(copy);
        if (!is_installation(view, top))
            return false;
        tools_add_installation(view, top);
        return true;
    }
    /* An application with its programs and data in one directory, as .NET and Chrome have it. */
    if (!path_within(directory, "/opt") || tool_view_is_shared(view, directory))
        return false;
    if (tool_view_visit(view, directory)) {
        tools_add_code(view, directory);
        tool_file_for_each(directory, "*", mask_if_data, view);
    }
    return true;
}

static void add_program(struct tool_view *view, const char *path)
{
    char real[PATH_MAX], other[PATH_MAX];
    if (!realpath(path, real) || (tool_view_is_system(path) && tool_view_is_system(real)) ||
        !tool_file_is_program(real))
        return;
    tool_view_add_links(view, path);
    if (tool_view_is_system(real) || !tool_view_visit(view, real))
        return;
    if (!add_surroundings(view, dirname(memcpy(other, real, sizeof(other)))))
        tool_view_add(view, TOOL_READ_ONLY, real);
    if (read_path(real, "#!", " \t", other))
        add_program(view, other);
}

/* NOLINTEND(misc-no-recursion) */

void tools_add_program_directory(struct tool_view *view, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real) || !is_directory(real))
        return;
    tool_view_add_links(view, path);
    /* The slash tells this visit from that of a directory as an application. */
    if (!tool_view_visit(view, PATH_JOIN(real, "")))
        return;
    bool is_shown = tool_view_is_system(real) || add_surroundings(view, real);
    tool_file_for_each(real, "*", is_shown ? add_if_link : add_any_program, view);
}
