#include "rootfs-tools/changes/git_config.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/fd.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/program.h"

/* A setting that git adds later is held back until it is listed here. */
static const char harmless_keys[] =
    "advice.* author.email author.name branch.*.description branch.*.merge branch.*.rebase "
    "branch.*.vscode-merge-base branch.autosetupmerge branch.autosetuprebase branch.sort color.* "
    "commit.gpgsign commit.verbose committer.email committer.name core.abbrev core.autocrlf core.bare "
    "core.compression core.eol core.filemode core.ignorecase core.logallrefupdates core.longpaths "
    "core.precomposeunicode core.quotepath core.repositoryformatversion core.safecrlf core.sharedrepository "
    "core.sparsecheckout core.sparsecheckoutcone core.symlinks core.untrackedcache core.whitespace "
    "diff.algorithm diff.renames extensions.objectformat extensions.partialclone extensions.refstorage "
    "extensions.relativeworktrees extensions.worktreeconfig fetch.prune gc.auto http.postbuffer index.sparse "
    "index.version init.defaultbranch lfs.*.access lfs.repositoryformatversion log.date maintenance.auto "
    "merge.conflictstyle merge.ff pull.ff pull.rebase push.autosetupremote push.default push.followtags "
    "rebase.autosquash rebase.autostash remote.*.fetch remote.*.gh-resolved remote.*.mirror "
    "remote.*.partialclonefilter remote.*.promisor remote.*.prune remote.*.push remote.*.tagopt "
    "rerere.enabled "
    "status.showuntrackedfiles submodule.*.active submodule.*.branch submodule.*.ignore "
    "submodule.active tag.gpgsign tag.sort user.email user.name";
/* These take an address, or a remote's name in its place. */
static const char address_keys[] =
    "branch.*.pushremote branch.*.remote remote.*.pushurl remote.*.url remote.pushdefault submodule.*.url";

int git_config_read(int fd, struct git_setting **out)
{
    char *of_file[] = {"git",    "--git-dir=/dev/null", "config",   "--null",
                       "--list", "--no-includes",       "--file=-", NULL};
    char *of_user[] = {"git", "--git-dir=/dev/null", "config", "--null", "--list", NULL};
    AUTO_BUFFER struct buffer text = BUFFER_INIT(16 * GIT_CONFIG_MAX_BYTES);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int status = program_run(fd < 0 ? of_user : of_file, fd < 0 ? nothing : fd, -1, &text);
    *out = NULL;
    if (status)
        return status < 0 ? status : -EINVAL;
    char *start = arena_slice(buffer_text(&text), text.size);
    for (char *item = start, *next; item < start + text.size; item = next) {
        next = item + strlen(item) + 1;
        struct git_setting *setting = *out = arena_alloc(sizeof(*setting));
        setting->key = strsep(&item, "\n");
        setting->value = item ?: "";
        out = &setting->next;
    }
    return 0;
}

static bool is_listed(const char *key, const char *list)
{
    for (size_t length; *(list += strspn(list, " ")); list += length) {
        char glob[64] = "";
        length = strcspn(list, " ");
        memcpy(glob, list, length);
        if (!fnmatch(glob, key, 0))
            return true;
    }
    return false;
}

/* "NAME::ADDRESS", and "NAME://" for a protocol that is not git's own, run the program git-remote-NAME. */
static bool is_plain_address(const char *address)
{
    size_t length = strcspn(address, ":/");
    const char *rest = address + length;
    if (*address == '-' || !strncmp(rest, "::", 2))
        return false;
    return strncmp(rest, "://", 3) != 0 || is_listed(arena_slice(address, length), "file git http https ssh");
}

bool git_setting_is_harmless(const struct git_setting *setting)
{
    if (is_listed(setting->key, address_keys))
        return is_plain_address(setting->value);
    if (is_listed(setting->key, "submodule.*.update"))
        return *setting->value != '!';
    if (is_listed(setting->key, "core.fsmonitor"))
        return is_listed(setting->value, "true false");
    return is_listed(setting->key, harmless_keys);
}
