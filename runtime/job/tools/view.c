#include "runtime/job/tools/view.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "runtime/container/environment.h"

#define MAX_ENTRIES 4096
#define MAX_MOUNTS 768
#define MAX_SYMLINKS 40

static const char *const system_places[] = {"/usr",    "/bin", "/sbin", "/lib", "/lib32", "/lib64",
                                            "/libx32", "/etc", "/proc", "/sys", "/dev"};

static const char *const shared_places[] = {"/",    "/home", "/home/*", "/root",    "/opt", "/srv",
                                            "/mnt", "/run",  "/var",    "/var/tmp", "/tmp", "/run/user/*"};

static void add_string(struct tool_view *view, struct buffer *list, const char *text)
{
    char *copy = draft_text(view->draft, "%s", text);
    buffer_append(list, &copy, sizeof(copy));
}

static void add_personal(struct tool_view *view, const char *path)
{
    char real[PATH_MAX];
    if (path && realpath(path, real))
        add_string(view, &view->personal, real);
}

struct tool_view tool_view_create(struct job_draft *draft, const struct policy *policy)
{
    static const char *const variables[] = {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME",
                                            "XDG_STATE_HOME"};
    static const char *const in_home[] = {".", ".cache", ".config", ".local/share", ".local/state", ".ssh"};
    struct tool_view view = {
        .draft = draft,
        .policy = policy,
        .entries = BUFFER_INIT(MAX_ENTRIES * sizeof(struct tool_entry)),
        .variables = BUFFER_INIT(MIB),
        .personal = BUFFER_INIT(MIB),
        .visited = BUFFER_INIT(MAX_ENTRIES * sizeof(char *)),
    };
    const char *home = getenv("HOME");
    for (size_t i = 0; home && i < ARRAY_SIZE(in_home); i++)
        add_personal(&view, PATH_JOIN(home, in_home[i]));
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        add_personal(&view, getenv(variables[i]));
    add_personal(&view, policy->scratch);
    return view;
}

void tool_view_free(struct tool_view *view)
{
    buffer_free(&view->entries);
    buffer_free(&view->variables);
    buffer_free(&view->personal);
    buffer_free(&view->visited);
}

bool tool_view_is_system(const char *path)
{
    return path_matches_any(path, system_places, ARRAY_SIZE(system_places), FNM_LEADING_DIR);
}

bool tool_view_is_shared(const struct tool_view *view, const char *path)
{
    buffer_for_each (personal, &view->personal, char *)
        if (path_within(*personal, path))
            return true;
    return !strcmp(basename(path), ".local") ||
           path_matches_any(path, shared_places, ARRAY_SIZE(shared_places), FNM_PATHNAME);
}

bool tool_view_visit(struct tool_view *view, const char *path)
{
    buffer_for_each (visited, &view->visited, char *)
        if (!strcmp(*visited, path))
            return false;
    add_string(view, &view->visited, path);
    return !view->visited.failed;
}

static bool is_mount(enum tool_entry_kind kind)
{
    return kind == TOOL_READ_ONLY || kind == TOOL_CACHE;
}

void tool_view_add(struct tool_view *view, enum tool_entry_kind kind, const char *path)
{
    char target[PATH_MAX] = "";
    struct stat status;
    /* Where the user has mounted something, it shows as the user asked. */
    if (lstat(path, &status) || tool_view_is_system(path) || policy_has_mount_around(view->policy, path))
        return;
    if (S_ISLNK(status.st_mode)) {
        if (kind == TOOL_MASKED || readlink(path, target, sizeof(target) - 1) < 0)
            return;
        kind = TOOL_LINK;
    } else if (kind == TOOL_LINK || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) {
        return;
    }
    if (is_mount(kind) && tool_view_is_shared(view, path))
        return;
    buffer_for_each (known, &view->entries, struct tool_entry)
        if (known->kind == kind && !strcmp(known->path, path))
            return;
    struct tool_entry entry = {kind, draft_text(view->draft, "%s", path),
                               draft_text(view->draft, "%s", target)};
    buffer_append(&view->entries, &entry, sizeof(entry));
}

void tool_view_add_links(struct tool_view *view, const char *path)
{
    char walked[PATH_MAX] = "/", pending[PATH_MAX], next[PATH_MAX], target[PATH_MAX];
    snprintf(pending, sizeof(pending), "%s", path);
    int links = 0;
    for (char *rest = pending, *name; links < MAX_SYMLINKS && (name = strsep(&rest, "/"));) {
        ssize_t length = readlink(path_join(walked, name, next), target, sizeof(target) - 1);
        if (length < 0) {
            if (!strcmp(name, ".."))
                tool_view_add(view, TOOL_DIRECTORY, walked);
            if (!realpath(next, walked))
                return;
            continue;
        }
        target[length] = '\0';
        tool_view_add(view, TOOL_LINK, next);
        links++;
        if (target[0] == '/')
            walked[1] = '\0';
        rest = memcpy(pending, path_join(target, rest ?: "", next), sizeof(pending));
    }
}

void tool_view_set_variable(struct tool_view *view, const char *name, const char *value)
{
    char *variable = draft_text(view->draft, "%s=%s", name, value);
    buffer_append(&view->variables, &variable, sizeof(variable));
}

static int compare_entries(const void *left, const void *right)
{
    const struct tool_entry *first = left, *second = right;
    return strcmp(first->path, second->path) ?: (int)first->kind - (int)second->kind;
}

/* Sorts the entries, and drops those that an earlier mount shows already, and masks that lie in no mount. */
static int finish(struct tool_view *view, struct error *error)
{
    struct tool_entry *entries = (struct tool_entry *)view->entries.data;
    size_t count = view->entries.size / sizeof(*entries), kept = 0, mounts = 0;
    if (count)
        qsort(entries, count, sizeof(*entries), compare_entries);
    for (size_t i = 0; i < count; i++) {
        bool mounted = false;
        for (size_t j = kept; j-- && !mounted;)
            mounted = is_mount(entries[j].kind) && path_within(entries[i].path, entries[j].path);
        if (mounted != (entries[i].kind == TOOL_MASKED))
            continue;
        mounts += is_mount(entries[i].kind);
        entries[kept++] = entries[i];
    }
    if (view->draft->failed || view->variables.failed || view->personal.failed)
        return error_set(error, ENOMEM, "out of memory");
    if (view->entries.failed || view->visited.failed || mounts > MAX_MOUNTS)
        return error_set(
            error, E2BIG,
            "--tools: PATH leads to more than %d files and folders or %d links; shorten it for csbx",
            MAX_MOUNTS, MAX_ENTRIES);
    buffer_truncate(&view->entries, kept * sizeof(*entries));
    return 0;
}

static void add_mount(struct job_draft *draft, const struct tool_entry *entry)
{
    const mode_t public = S_IROTH | S_IXOTH;
    const struct oci_process *process = &draft->config->process;
    struct stat status;
    bool is_cache = entry->kind == TOOL_CACHE;
    struct oci_mount mount = {
        .type = OCI_MOUNT_BIND,
        .destination = entry->path,
        .source = entry->path,
        .flags = MS_REC | MS_NOSUID | MS_NODEV | (is_cache ? 0 : MS_RDONLY),
        .copy_on_write = is_cache,
        /* Among public files, a private one is private on purpose. In a cache it has its author's mode. */
        .public_only = !is_cache && !stat(entry->path, &status) && (status.st_mode & public) == public,
        .stand_in = {true, process->uid, process->gid},
    };
    buffer_append(&draft->mounts, &mount, sizeof(mount));
}

/*
 * Where the host's /home is a symlink, so is the job's. It has to come before the job's own home, so the two
 * change places.
 */
static void add_link(struct job_draft *draft, const struct tool_entry *entry, const char *home)
{
    draft_add_file(draft, entry->path, S_IFLNK | 0777, entry->target);
    if (draft->files.failed || !path_within(home, entry->path))
        return;
    struct oci_file *link = (struct oci_file *)(draft->files.data + draft->files.size) - 1;
    buffer_for_each (file, &draft->files, struct oci_file) {
        if (strcmp(file->path, home) != 0)
            continue;
        const struct oci_file directory = *file;
        *file = *link;
        *link = directory;
        return;
    }
}

int tool_view_apply(struct tool_view *view, const char *home, struct error *error)
{
    struct job_draft *draft = view->draft;
    struct oci_strings *masked = &draft->config->masked_paths;
    if (finish(view, error))
        return -error->code;
    masked->items = oci_config_allocate(draft->config, view->entries.size / sizeof(struct tool_entry) + 1,
                                        sizeof(char *));
    struct oci_strings variables = {(char **)view->variables.data, view->variables.size / sizeof(char *)};
    if (!masked->items || environment_add(draft->config, variables))
        return error_set(error, ENOMEM, "out of memory");
    buffer_for_each (entry, &view->entries, struct tool_entry) {
        if (entry->kind != TOOL_MASKED)
            draft_add_users_parents(draft, home, entry->path);
        if (is_mount(entry->kind))
            add_mount(draft, entry);
        else if (entry->kind == TOOL_LINK)
            add_link(draft, entry, home);
        else if (entry->kind == TOOL_DIRECTORY)
            draft_add_users_directory(draft, entry->path, 0755);
        else
            masked->items[masked->count++] = entry->path;
    }
    return 0;
}

int tool_view_describe(struct tool_view *view, struct buffer *out, struct error *error)
{
    static const char *const names[] = {[TOOL_READ_ONLY] = "read-only",
                                        [TOOL_CACHE] = "cow",
                                        [TOOL_LINK] = "link",
                                        [TOOL_DIRECTORY] = "empty",
                                        [TOOL_MASKED] = "masked"};
    if (finish(view, error))
        return -error->code;
    buffer_for_each (entry, &view->entries, struct tool_entry) {
        buffer_printf(out, "%-10s ", names[entry->kind]);
        text_append(out, entry->path, strlen(entry->path));
        buffer_printf(out, "%s%s\n", entry->kind == TOOL_LINK ? " -> " : "", TEXT_SHOW(entry->target));
    }
    buffer_for_each (variable, &view->variables, char *) {
        buffer_printf(out, "%-10s ", "variable");
        text_append(out, *variable, strlen(*variable));
        buffer_printf(out, "\n");
    }
    return 0;
}
