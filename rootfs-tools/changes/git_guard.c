#include "rootfs-tools/changes/git_guard.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/git_config.h"
#include "rootfs-tools/changes/host.h"
#include "rootfs-tools/changes/outcome.h"

#define MAX_INCLUDE_DEPTH 10 /* as in git */
/* Of the settings that a host's file has and that are not harmless, those that the job's version may keep. */
#define MAX_KEPT_SETTINGS 1000
/* Each can take several runs of git. The directories of further ones are held whole. */
#define MAX_REPOSITORIES 2000

enum git_role {
    ROLE_HOOKS = 1 << 0,
    ROLE_CHECKED_CONFIG = 1 << 1,
    ROLE_FOLLOWED_CONFIG = 1 << 2,
};

struct guard {
    struct changeset *set;
    struct git_setting *users; /* the user's and the system's settings */
    size_t repositories;
};

static const char *const config_names[] = {"config", "config.worktree"};

static bool takes_role(struct node *node, enum git_role role)
{
    bool is_new = !(node->git_roles & role);
    node->git_roles |= role;
    return is_new;
}

/* The host's disk may ignore case, so the job's spelling of a name counts too. */
static struct node *child(const struct guard *guard, struct node *directory, const char *name)
{
    struct node *exact = tree_child(&guard->set->tree, directory, name);
    tree_for_each_child(node, directory) if (!exact->entry && node->entry &&
                                             !strcasecmp(node->name, name)) return node;
    return exact;
}

static void hold(struct node *node, const char *reason)
{
    if (node->hold || (node->group && host_matches(node, node_result(node))))
        return;
    node->git_reason = reason;
    node_hold_all(node, HOLD_GIT);
}

static void hold_symlink(struct node *node)
{
    if (outcome_is_jobs(node) && S_ISLNK(node_result(node)->mode))
        hold(node, "a symlink on git's way to its hooks or settings");
}

/* The file that git would use. None of the job's symlinks is on the way to it any more. */
static struct node *reach(const struct guard *guard, struct node *directory, const char *path)
{
    const char *home = getenv("HOME");
    if (home && !strncmp(path, "~/", 2))
        path = arena_printf("%s%s", home, path + 1);
    return outcome_resolve(guard->set, directory, path, hold_symlink);
}

static bool is_sample(const struct node *node)
{
    return !fnmatch("*.sample", node->name, 0);
}

static void guard_hooks(const struct guard *guard, struct node *hooks)
{
    if (!hooks || !takes_role(hooks, ROLE_HOOKS))
        return;
    if (S_ISDIR(host_probe(hooks)->state.mode))
        host_list(&guard->set->tree, hooks);
    tree_for_each(node, hooks) if (node->group && (!is_sample(node) || S_ISLNK(node_result(node)->mode)))
        hold(node, "a git hook");
    tree_for_each_child(node, hooks)
    {
        struct node *target = S_ISLNK(outcome_type(node)) ? reach(guard, hooks, node->name) : NULL;
        if (target && target->group)
            hold(target, "a git hook is a symlink to it");
    }
}

static struct git_setting *read_hosts_settings(struct node *config)
{
    struct git_setting *settings = NULL;
    AUTO_CLOSE int fd = outcome_open_hosts(config, GIT_CONFIG_MAX_BYTES);
    if (fd >= 0)
        git_config_read(fd, &settings);
    for (struct git_setting **link = &settings; *link;) {
        if (git_setting_is_harmless(*link))
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
    return settings;
}

static bool is_among(const struct git_setting *setting, const struct git_setting *others)
{
    for (size_t count = 0; others && count < MAX_KEPT_SETTINGS; others = others->next, count++)
        if (!strcmp(others->key, setting->key) && !strcmp(others->value, setting->value))
            return true;
    return false;
}

/* A submodule's core.worktree names a directory whose .git is a file. */
static struct node *submodule_of(const struct guard *guard, struct node *config,
                                 const struct git_setting *setting)
{
    struct node *worktree = strcmp(setting->key, "core.worktree") != 0
                                ? NULL
                                : outcome_resolve(guard->set, config->parent, setting->value, NULL);
    return worktree && S_ISREG(outcome_type(child(guard, worktree, ".git"))) ? worktree : NULL;
}

/* Holds the job's version of a file of settings, unless all that it adds is harmless. */
static void check_config(const struct guard *guard, struct node *config)
{
    if (!config || !config->group || config->hold || !takes_role(config, ROLE_CHECKED_CONFIG))
        return;
    struct git_setting *settings = NULL, *hosts = read_hosts_settings(config);
    AUTO_CLOSE int fd = outcome_open_jobs(guard->set, config, GIT_CONFIG_MAX_BYTES);
    if (fd < 0 || git_config_read(fd, &settings))
        hold(config, "git's settings, which git is missing here to check, or cannot read");
    for (const struct git_setting *setting = settings; setting && !config->hold; setting = setting->next)
        if (!git_setting_is_harmless(setting) && !is_among(setting, hosts) &&
            !submodule_of(guard, config, setting))
            hold(config, arena_printf("it sets %s, by which git may run a command", TEXT_SHOW(setting->key)));
}

static void guard_hooks_path(const struct guard *guard, struct node *worktree, const char *path)
{
    struct node *hooks = *path ? reach(guard, worktree, path) : NULL;
    guard_hooks(guard, hooks);
    /* husky's hooks in .husky/_ each run the file of their name in .husky. */
    if (hooks && !strcmp(hooks->name, "_"))
        guard_hooks(guard, hooks->parent);
}

static void guard_scripts(const struct guard *guard, struct node *worktree, const struct git_setting *setting)
{
    char *rest = arena_printf("%s", setting->value);
    for (const char *word; (word = strsep(&rest, " \t\n\"'!;&|()"));) {
        struct node *script = strchr(word, '/') ? reach(guard, worktree, word) : NULL;
        if (script && script->group)
            hold(script, arena_printf("git's setting %s names it", TEXT_SHOW(setting->key)));
    }
}

static bool is_include(const struct git_setting *setting)
{
    return !strcmp(setting->key, "include.path") || !fnmatch("includeif.*.path", setting->key, 0);
}

static bool names_no_script(const struct git_setting *setting)
{
    static const char *const keys[] = {"core.worktree", "core.excludesfile", "core.attributesfile",
                                       "commit.template", "blame.ignorerevsfile"};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (!strcmp(setting->key, keys[i]))
            return true;
    return is_include(setting) || git_setting_is_harmless(setting);
}

/* Guards what a setting of the host's names. Relative paths start at `worktree`. */
static void follow_setting(const struct guard *guard, struct node *worktree,
                           const struct git_setting *setting)
{
    if (!strcmp(setting->key, "core.hookspath"))
        guard_hooks_path(guard, worktree, setting->value);
    else if (!names_no_script(setting))
        guard_scripts(guard, worktree, setting);
}

/* Returns whether the host's version has a setting that could run a command. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as MAX_INCLUDE_DEPTH
static bool guard_config(const struct guard *guard, struct node *directory, const char *path,
                         struct node *worktree, int depth)
{
    struct node *config = reach(guard, directory, path);
    check_config(guard, config);
    if (!config || depth > MAX_INCLUDE_DEPTH || !takes_role(config, ROLE_FOLLOWED_CONFIG))
        return config != NULL;
    bool has_commands = false;
    for (const struct git_setting *setting = read_hosts_settings(config); setting; setting = setting->next) {
        if (is_include(setting))
            guard_config(guard, config->parent, setting->value, worktree, depth + 1);
        follow_setting(guard, worktree, setting);
        has_commands |= strcmp(setting->key, "core.worktree") != 0;
    }
    /* The role only stops a cycle of includes. Another worktree gives the same settings other files. */
    config->git_roles &= (uint8_t)~ROLE_FOLLOWED_CONFIG;
    return has_commands;
}

static bool read_text(const struct guard *guard, struct node *node, struct buffer *out)
{
    AUTO_CLOSE int fd = outcome_open(guard->set, node, out->limit - 1);
    return fd >= 0 && !buffer_read_fd(out, fd) && strlen(buffer_text(out)) == out->size;
}

static void guard_rebase(const struct guard *guard, struct node *git)
{
    struct node *list = reach(guard, git, "rebase-merge/git-rebase-todo");
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIT_CONFIG_MAX_BYTES);
    if (!list || !list->group)
        return;
    bool has_command = !read_text(guard, list, &text);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t\r");
        has_command |= *line == 'x' || !strncmp(line, "exec", strlen("exec"));
    }
    if (has_command)
        hold(list, "`git rebase --continue` would run a command from it");
}

/* Where a file that has `prefix` and a path leads, or NULL. */
static struct node *follow_pointer(const struct guard *guard, struct node *file, const char *prefix)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PATH_MAX);
    struct node *real = outcome_resolve(guard->set, file->parent, file->name, NULL);
    if (!real || S_ISDIR(outcome_type(real)))
        return real;
    if (!read_text(guard, real, &text) || !text.size || strncmp(text.data, prefix, strlen(prefix)) != 0)
        return NULL;
    while (text.size && strchr("\r\n", text.data[text.size - 1]))
        buffer_truncate(&text, text.size - 1);
    if (real != file && real->group)
        hold(real, "a symlink of git's leads to it");
    return reach(guard, file->parent, text.data + strlen(prefix));
}

static mode_t hosts_type(struct node *node)
{
    return host_probe(node)->state.mode & S_IFMT;
}

static bool has_git_layout(const struct guard *guard, struct node *directory,
                           mode_t (*type_of)(struct node *))
{
    return type_of(child(guard, directory, "HEAD")) &&
           (type_of(child(guard, directory, "commondir")) ||
            (type_of(child(guard, directory, "objects")) && type_of(child(guard, directory, "refs"))));
}

/* Returns whether the host has settings there that could run a command. */
static bool guard_files(const struct guard *guard, struct node *git, struct node *worktree)
{
    bool has_commands = false;
    for (size_t i = 0; i < ARRAY_SIZE(config_names); i++) {
        const char *name = child(guard, git, config_names[i])->name;
        has_commands |= guard_config(guard, git, name, worktree, 0);
        if (strcmp(name, config_names[i]) != 0)
            has_commands |= guard_config(guard, git, config_names[i], worktree, 0);
    }
    tree_for_each_child(node, git)
    {
        for (size_t i = 0; i < ARRAY_SIZE(config_names); i++)
            if (!strcasecmp(node->name, config_names[i]))
                check_config(guard, node);
        if (!strcasecmp(node->name, "hooks"))
            guard_hooks(guard, reach(guard, git, node->name));
    }
    guard_hooks(guard, reach(guard, git, "hooks"));
    guard_rebase(guard, git);
    return has_commands;
}

static bool guard_repository(const struct guard *guard, struct node *git, struct node *worktree)
{
    bool has_commands = guard_files(guard, git, worktree);
    struct node *pointer = child(guard, git, "commondir");
    struct node *common = outcome_type(pointer) ? follow_pointer(guard, pointer, "") : NULL;
    bool is_known = common && has_git_layout(guard, common, outcome_type);
    if (common && (is_known || !pointer->group))
        has_commands |= guard_files(guard, common, worktree);
    /* A new worktree of this very repository runs nothing until a .git file leads to it. */
    if (pointer->group && (!is_known || (has_commands && !node_is_within(git, common))))
        hold(pointer, "it gives git another folder's hooks and settings");
    for (const struct git_setting *setting = guard->users; setting; setting = setting->next)
        follow_setting(guard, worktree, setting);
    return has_commands;
}

static bool has_hosts_hooks(const struct guard *guard, struct node *git)
{
    struct node *hooks = reach(guard, git, "hooks");
    for (struct node *node = hooks ? hooks->first_child : NULL; node; node = node->next)
        if (!is_sample(node) && hosts_type(node))
            return true;
    return false;
}

static void guard_bare(const struct guard *guard, struct node *git)
{
    static const char *const marks[] = {"HEAD", "commondir", "objects", "refs"};
    bool existed = has_git_layout(guard, git, hosts_type);
    if (!existed && !has_git_layout(guard, git, outcome_type))
        return;
    guard_repository(guard, git, git);
    if (existed || (!guard_files(guard, git, git) && !has_hosts_hooks(guard, git)))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
        struct node *mark = child(guard, git, marks[i]);
        if (mark->entry && !hosts_type(mark))
            hold(mark, "it makes a repository of a folder that has hooks or commands");
    }
}

static void guard_worktree(const struct guard *guard, struct node *worktree, struct node *pointer)
{
    if (!outcome_type(pointer))
        return;
    struct node *git = follow_pointer(guard, pointer, "gitdir: ");
    if (pointer->group && (!git || !has_git_layout(guard, git, outcome_type)))
        hold(pointer, "it sends git to a folder that is no repository here");
    else if (git && guard_repository(guard, git, worktree) && pointer->group)
        hold(pointer, "it sends git to a repository whose settings name commands");
    /* What is held leaves the host's own in place. */
    git =
        pointer->hold == HOLD_GIT && hosts_type(pointer) ? follow_pointer(guard, pointer, "gitdir: ") : NULL;
    if (git)
        guard_repository(guard, git, worktree);
}

static bool is_users_config(const struct node *node)
{
    return !strcmp(node->name, ".gitconfig") ||
           (!strcmp(node->name, "gitconfig") && !strcmp(node->parent->name, "etc")) ||
           (!strcmp(node->name, "config") && !strcmp(node->parent->name, "git") && node->parent->parent &&
            !strcmp(node->parent->parent->name, ".config"));
}

static bool concerns_git(const struct guard *guard, struct node *directory)
{
    tree_child(&guard->set->tree, directory, ".git");
    tree_for_each_child(node, directory) if (strcasecmp(node->name, ".git") != 0
                                                 ? node->group && is_users_config(node)
                                                 : outcome_type(node)) return true;
    return has_git_layout(guard, directory, hosts_type) || has_git_layout(guard, directory, outcome_type);
}

static void guard_directory(struct guard *guard, struct node *directory)
{
    if (directory->hold == HOLD_GIT || !concerns_git(guard, directory))
        return;
    if (++guard->repositories > MAX_REPOSITORIES) {
        hold(directory, "one of more git repositories than are examined");
        return;
    }
    tree_for_each_child(node, directory)
    {
        if (!strcasecmp(node->name, ".git"))
            guard_worktree(guard, directory, node);
        else if (node->group && is_users_config(node))
            guard_config(guard, directory, node->name, directory, 0);
    }
    if (strcasecmp(directory->name, ".git") != 0)
        guard_bare(guard, directory);
}

void git_guard(struct changeset *set)
{
    struct guard guard = {.set = set};
    AUTO_BUFFER struct buffer directories = BUFFER_INIT(ARENA_MAX_BYTES);
    /* Guarding adds nodes, so the directories are collected first. */
    changeset_for_each(node, set) if (node->needed) buffer_append(&directories, &node, sizeof(node));
    arena_require(&directories);
    if (!directories.size)
        return;

    git_config_read(-1, &guard.users);
    struct node *home = reach(&guard, set->tree.root, "~/");
    for (const struct git_setting *setting = guard.users; home && setting; setting = setting->next)
        if (is_include(setting))
            guard_config(&guard, home, setting->value, home, 1);
    check_config(&guard, reach(&guard, set->tree.root, "~/.gitconfig"));
    check_config(&guard, reach(&guard, set->tree.root, "~/.config/git/config"));
    struct node *const *items = (void *)directories.data;
    for (size_t i = 0; i < directories.size / sizeof(*items); i++)
        guard_directory(&guard, items[i]);
}
