/* Goes through the caller's PATH, and knows where the version managers and compilers keep the rest. */
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "runtime/job/host_path.h"
#include "runtime/job/tools/files.h"
#include "runtime/job/tools/installations.h"

/* Only paths, versions and names belong here. GOPROXY, PIP_INDEX_URL and their kin can hold a password. */
static const char *const passed_variables[] = {
    "PATH",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "PKG_CONFIG_PATH",
    "CC",
    "CXX",
    "CUDA_HOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RBENV_ROOT",
    "RBENV_VERSION",
    "NVM_DIR",
    "NVM_BIN",
    "NVM_INC",
    "RUSTUP_TOOLCHAIN",
    "GOROOT",
    "GOTOOLCHAIN",
    "CGO_ENABLED",
    "SDKMAN_DIR",
    "JAVA_HOME",
    "MAVEN_HOME",
    "GRADLE_HOME",
    "DOTNET_ROOT",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "EMAIL",
};

/* Build tools go by these rather than by PATH. */
static const char *const installation_variables[] = {"JAVA_HOME", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX"};

static void add_code(void *view, const char *path)
{
    tools_add_code(view, path);
}

static void add_cache(void *view, const char *path)
{
    tool_view_add(view, TOOL_CACHE, path);
}

static void mask(void *view, const char *path)
{
    tool_view_add(view, TOOL_MASKED, path);
}

/* One of a manager's versions can be a symlink to an installation elsewhere. */
static void add_version(void *view, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real) || !realpath(PATH_JOIN(path, "bin"), (char[PATH_MAX]){0}))
        return;
    tool_view_add_links(view, path);
    tools_add_installation(view, real);
}

/* pyenv, and rbenv and the others of its design. A shim picks its version as it runs, so all are shown. */
static bool add_shims(struct tool_view *view, const char *path)
{
    static const char *const parts[] = {"bin",     "libexec", "shims",   "plugins/*",
                                        "pyenv.d", "rbenv.d", "version", "completions"};
    char real[PATH_MAX];
    if (!realpath(path, real) || fnmatch("*/shims", real, 0))
        return false;
    const char *top = dirname(real);
    if (tool_view_is_shared(view, top) || !realpath(PATH_JOIN(top, "versions"), (char[PATH_MAX]){0}))
        return false;
    tool_view_add_links(view, path);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        tool_file_for_each(top, parts[i], add_code, view);
    tool_file_for_each(top, "versions/*", add_version, view);
    return true;
}

/* `variable` if it is set, or else `in_home` in the home. NULL unless that is an absolute path. */
static const char *locate(struct tool_view *view, const char *variable, const char *in_home)
{
    const char *value = getenv(variable), *home = getenv("HOME");
    if (!value || !value[0])
        value = draft_text(view->draft, "%s/%s", home ?: ".", in_home);
    return value[0] == '/' ? value : NULL;
}

/* The job's home is not the caller's, so a variable has to tell a tool where its directory is. */
static bool add_tools_home(struct tool_view *view, const char *variable, const char *path,
                           char real[PATH_MAX])
{
    if (!path || !realpath(path, real))
        return false;
    tool_view_add_links(view, path);
    tool_view_add(view, TOOL_DIRECTORY, real);
    tool_view_set_variable(view, variable, path);
    return true;
}

static void add_rust(struct tool_view *view)
{
    char home[PATH_MAX];
    if (host_path_find("rustup", home) &&
        add_tools_home(view, "RUSTUP_HOME", locate(view, "RUSTUP_HOME", ".rustup"), home)) {
        tool_file_for_each(home, "settings.toml", add_code, view);
        tool_file_for_each(home, "toolchains/*", add_version, view);
    }
    if (host_path_find("cargo", home) &&
        add_tools_home(view, "CARGO_HOME", locate(view, "CARGO_HOME", ".cargo"), home)) {
        static const char *const caches[] = {"registry/index", "registry/cache", "registry/src", "git/db",
                                             "git/checkouts"};
        for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
            tool_file_for_each(home, caches[i], add_cache, view);
        /* It has the remote's URL. */
        tool_file_for_each(home, "git/db/*/FETCH_HEAD", mask, view);
    }
}

/* Leaves out cache/vcs, whose clones have their remotes' URLs. */
static void add_go_modules(struct tool_view *view)
{
    char real[PATH_MAX];
    const char *cache = getenv("GOMODCACHE"), *first = locate(view, "GOPATH", "go");
    if (!cache || cache[0] != '/')
        cache = first ? draft_text(view->draft, "%.*s/pkg/mod", (int)strcspn(first, ":"), first) : NULL;
    if (!host_path_find("go", real) || !add_tools_home(view, "GOMODCACHE", cache, real))
        return;
    tool_file_for_each(real, "[!.]*.*", add_cache, view);
    tool_file_for_each(real, "cache/download", add_cache, view);
}

/* What `pip install --user` has installed, if its programs are on PATH. */
static void add_python_user_base(struct tool_view *view)
{
    char real[PATH_MAX];
    const char *base = locate(view, "PYTHONUSERBASE", ".local");
    if (base && host_path_has(PATH_JOIN(base, "bin")) && realpath(PATH_JOIN(base, "lib"), real) &&
        add_tools_home(view, "PYTHONUSERBASE", base, real))
        tool_file_for_each(real, "lib/python*/site-packages", add_code, view);
}

/* A project's environment that uv has made needs one of these, though neither is on PATH. */
static void add_uv_pythons(struct tool_view *view)
{
    char real[PATH_MAX];
    const char *pythons = locate(view, "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python");
    if (pythons && host_path_find("uv", real))
        tool_file_for_each(pythons, "*python*", add_version, view);
}

/* "." is no toolchain. WSL adds thousands of Windows programs, from drives that it mounts as /mnt/c. */
static void add_path_entry(struct tool_view *view, const char *entry)
{
    char working[PATH_MAX], absolute[PATH_MAX];
    if (!strcmp(entry, ".") || !fnmatch("/mnt/[a-z]/[A-Z]*", entry, 0))
        return;
    if (entry[0] != '/' && getcwd(working, sizeof(working)))
        entry = path_join(working, entry, absolute);
    if (entry[0] == '/' && !add_shims(view, entry))
        tools_add_program_directory(view, entry);
}

void tool_view_find_toolchains(struct tool_view *view)
{
    char directory[PATH_MAX];
    for (size_t i = 0; i < ARRAY_SIZE(passed_variables); i++)
        if (getenv(passed_variables[i]))
            tool_view_set_variable(view, passed_variables[i], getenv(passed_variables[i]));
    for (const char *rest = getenv("PATH"); host_path_next(&rest, directory);)
        add_path_entry(view, directory);
    for (size_t i = 0; i < ARRAY_SIZE(installation_variables); i++) {
        const char *top = getenv(installation_variables[i]);
        if (top && top[0] == '/')
            tools_add_program_directory(view, PATH_JOIN(top, "bin"));
    }
    add_rust(view);
    add_go_modules(view);
    add_python_user_base(view);
    add_uv_pythons(view);
}
