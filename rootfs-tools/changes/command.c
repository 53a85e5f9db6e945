/* csbx changes */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/text.h"
#include "protocol/live_changes.h"
#include "rootfs-tools/changes/apply.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/holds.h"
#include "rootfs-tools/changes/host.h"
#include "rootfs-tools/changes/live.h"
#include "rootfs-tools/changes/plan.h"
#include "rootfs-tools/changes/show.h"
#include "rootfs-tools/commands.h"

static const char help[] =
    "Usage: csbx changes FILE [OPTION...]\n"
    "       csbx [FLAG...] changes --sandbox NAME [OPTION...]\n"
    "\n"
    "Lists the changes that --changes wrote to FILE, or applies them.\n"
    "\n"
    "  --sandbox NAME    take those of a running sandbox, since they were last applied\n"
    "  --all             list every change, with no tree folded into one line\n"
    "  --diff            show the changes as a unified diff\n"
    "  --json            list them as JSON\n"
    "  --only GLOB       only what matches, by name or by path; may be repeated\n"
    "  --exclude GLOB    leave out what matches; may be repeated\n"
    "  --apply DIR       make the changes in DIR, a folder that the job had by --cow, or one above or in "
    "it.\n"
    "                    If the host has changed any of those files too, it names them and changes nothing\n"
    "  --from PATH       only the changes in this folder of the sandbox, which any DIR then stands for\n"
    "  --dry-run         check as --apply does, and change nothing\n"
    "  --force           where both have changed a file, take the job's\n"
    "  --with-git-hooks  also apply git's hooks, and its settings that name commands\n"
    "  --keep-owners     for root: keep owners, set-id bits, capabilities and device nodes\n"
    "\n"
    "For example:\n"
    "  csbx do --cow project --workdir project --changes changes.tar -- make\n"
    "  csbx changes changes.tar --diff\n"
    "  csbx changes changes.tar --apply project\n";

struct totals {
    size_t actions, done, outside, filtered, git, lost;
    size_t unchecked; /* of the host's files, those that a layer without records replaces or removes */
};

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static struct totals count_changes(const struct changeset *set)
{
    struct totals totals = {0};
    changeset_for_each(node, set)
    {
        totals.lost += node->lost && !hold_is_chosen(node->hold);
        if (!node_is_change(node))
            continue;
        /* Without records, a directory may be in the layer only for the sake of what is in it. */
        bool is_parent = !node->group && node->entry && node->unchecked;
        totals.actions += !node->hold && node->action;
        totals.done +=
            !node->hold && !node->action && !is_parent && !(node_is_removal(node) && node->host.state.mode);
        totals.outside += node->hold == HOLD_OUTSIDE && !is_parent;
        totals.filtered += node->hold == HOLD_FILTER && !is_parent;
        totals.unchecked +=
            node->unchecked && node->action && node->action != ACTION_ADJUST && node->host.state.mode;
        totals.git += node->hold == HOLD_GIT;
    }
    return totals;
}

static void report_conflicts(const struct changeset *set, bool forced)
{
    tree_for_each(node, set->top)
    {
        if (node->conflict && !forced)
            log_error("conflict: %s: %s", changeset_name(set, node), node->conflict);
        else if (node->conflict)
            log_warning("%s %s: %s", node->action ? "overriding" : "keeping", changeset_name(set, node),
                        node->conflict);
    }
}

static void report_holds(const struct changeset *set, const struct totals *totals)
{
    tree_for_each(node, set->top)
    {
        if (hold_is_chosen(node->hold))
            continue;
        if (node->lost)
            log_error("%s: the layer lacks %s", changeset_name(set, node), TEXT_SHOW(node->lost));
        else if (node->hold && node_is_change(node) && (node == set->top || node->parent->hold != node->hold))
            log_warning("held back %s: %s", changeset_name(set, node), hold_reason(node));
    }
    if (totals->unchecked)
        log_warning(
            "this layer does not record what the job saw, so it replaces or removes %zu file%s unchecked",
            totals->unchecked, plural(totals->unchecked));
    if (totals->git)
        log_warning("--with-git-hooks applies what was held back from git; read it first, with --diff");
    if (set->dropped_set_id)
        log_warning("dropped the set-id bits of %zu file%s, which only --keep-owners keeps",
                    set->dropped_set_id, plural(set->dropped_set_id));
    if (set->reduced_acls)
        log_warning(
            "applied %zu ACL%s in part or not at all: only --keep-owners lets a layer change who may use "
            "a file",
            set->reduced_acls, plural(set->reduced_acls));
    if (set->dropped_xattrs)
        log_warning(
            "dropped %zu extended attribute%s: outside \"user.\", or of a kind that the disk cannot hold",
            set->dropped_xattrs, plural(set->dropped_xattrs));
}

/* Such as the repository of a linked worktree, which `do` adds by itself. */
static void report_other_sources(const struct changeset *set)
{
    if (set->stands_in)
        return;
    tree_for_each(source, set->tree.root)
    {
        if (!source->is_top || source->hold != HOLD_OUTSIDE || node_is_within(set->top, source))
            continue;
        size_t count = 0;
        tree_for_each(node, source) count += node_is_change(node);
        if (count)
            log_warning("the --cow %s %s has %zu change%s too, for an --apply of its own",
                        source->group ? "file" : "folder", changeset_name(set, source), count, plural(count));
    }
}

static void print_summary(const struct changeset *set, const struct totals *totals)
{
    printf("%s %zu change%s to %s", set->options->dry_run ? "would apply" : "applied", totals->actions,
           plural(totals->actions), changeset_name(set, set->top));
    if (totals->done)
        printf(", which had %zu already", totals->done);
    if (totals->filtered)
        printf(", and left out %zu", totals->filtered);
    if (totals->outside && set->top->path)
        printf(", and left %zu outside the sandbox's /%s", totals->outside, TEXT_SHOW(set->top->path));
    else if (totals->outside)
        printf(", and left %zu outside it", totals->outside);
    printf("\n");
}

static int refuse(const struct changeset *set, struct error *error)
{
    fflush(stdout);
    report_conflicts(set, false);
    return error_set(error, EEXIST, "%zu conflict%s, so nothing is changed in %s; %s", set->conflicts,
                     plural(set->conflicts), changeset_name(set, set->top),
                     set->unforceable ? "--exclude leaves a path out, and --force would not be enough"
                                      : "--exclude leaves a path out, and --force takes the job's side");
}

static int show(struct changeset *set, struct error *error)
{
    if (set->options->diff)
        return show_diff(set, error);
    if (set->options->json)
        show_json(set, false);
    else
        show_list(set);
    return 0;
}

static int prepare(struct changeset *set, struct journal *journal, struct error *error)
{
    if (!node_is_within(set->top, set->tree.root))
        return error_set(error, EINVAL,
                         "--dry-run: these changes name no folder of the host's; add --apply DIR");
    if (journal_open(journal, set, error) || (!set->options->dry_run && journal_recover(journal, error)))
        return -error->code;
    set->into_empty |= set->stands_in && host_is_empty(set->top);
    if (holds_decide(set, true, error))
        return -error->code;
    plan_make(set);
    return 0;
}

static int apply(struct changeset *set, struct error *error)
{
    const struct changes_options *options = set->options;
    CLEANUP(journal_close) struct journal journal = {.directory = -1, .fd = -1};
    if (prepare(set, &journal, error) || (options->dry_run && show(set, error)))
        return -error->code;
    struct totals totals = count_changes(set);
    int err = set->unforceable || (set->conflicts && !options->force) ? refuse(set, error) : 0;
    if (!err)
        report_conflicts(set, true);
    if (!err && !options->dry_run && (err = apply_plan(set, &journal, error)) == -ESTALE)
        report_conflicts(set, false);
    if (options->json && !options->dry_run)
        show_json(set, !err);
    if (err)
        return err;
    fflush(stdout);
    struct error untold;
    if (!options->dry_run && live_report_applied(set, &untold))
        log_warning("%s; a later apply may see conflicts in these files", untold.text);
    report_holds(set, &totals);
    report_other_sources(set);
    if (!options->json && !options->diff)
        print_summary(set, &totals);
    return totals.lost ? error_set(error, ENODATA, "the layer lacks a part of %zu file%s", totals.lost,
                                   plural(totals.lost))
                       : 0;
}

static int check_options(struct changes_options *options, char *from, struct error *error)
{
    if (options->from && (*options->from != '/' || layer_path_clean(options->from, from, PATH_MAX)))
        return error_set(error, EINVAL, "--from: expected an absolute path without \"..\", found \"%s\"",
                         TEXT_SHOW(options->from));
    options->from = options->from ? from : NULL;
    if (options->diff && options->json)
        return error_set(error, EINVAL, "--diff and --json: give one of them");
    if (options->diff && options->directory && !options->dry_run)
        return error_set(error, EINVAL,
                         "--diff does not apply; add --dry-run to compare with the folder of --apply");
    if ((options->force || options->keep_owners) && !options->directory && !options->dry_run)
        return error_set(error, EINVAL, "--%s needs --apply DIR", options->force ? "force" : "keep-owners");
    if (options->keep_owners && geteuid())
        return error_set(error, EPERM, "--keep-owners: only root can give files to others");
    return 0;
}

static int run(const char *path, const struct changes_options *options, struct error *error)
{
    if (!path == !options->sandbox || (options->sandbox && !options->exporter))
        return error_set(error, EINVAL,
                         "changes: give either FILE or --sandbox NAME (see csbx changes --help)");
    AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC) : live_fetch_layer(options, error);
    if (fd < 0)
        return path ? error_system(error, errno, "%s", TEXT_SHOW(path)) : fd;
    CLEANUP(changeset_close) struct changeset set;
    if (changeset_load(&set, fd, options, error))
        return error_prefix(error, "%s", TEXT_SHOW(path ?: options->sandbox));
    /* Without records, only the host knows what was in a removed directory. */
    bool diffs_removed_trees = options->diff && set.layer.version < 2;
    int err = options->directory || options->dry_run ? apply(&set, error)
                                                     : holds_decide(&set, diffs_removed_trees, error) ?: show(&set, error);
    if ((fflush(stdout) || ferror(stdout)) && !err)
        return error_system(error, errno, "standard output");
    return err;
}

int archive_changes(int argc, char **argv, struct error *error)
{
    struct changes_options options = {.only = BUFFER_INIT(MIB), .exclude = BUFFER_INIT(MIB)};
    const char *exporter = NULL;
    const struct cli_flag flags[] = {
        {"sandbox", .value = &options.sandbox},
        {LIVE_CHANGES_OPTION, .value = &exporter},
        {"all", .given = &options.all},
        {"diff", .given = &options.diff},
        {"json", .given = &options.json},
        {"only", .list = &options.only},
        {"exclude", .list = &options.exclude},
        {"apply", .value = &options.directory},
        {"from", .value = &options.from},
        {"dry-run", .given = &options.dry_run},
        {"force", .given = &options.force},
        {"with-git-hooks", .given = &options.git_hooks},
        {"keep-owners", .given = &options.keep_owners},
        {0},
    };
    char from[PATH_MAX];
    memory_set_budget(ARENA_MAX_BYTES);
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 0, .maximum = 1}, error);
    options.exporter = exporter ? (int)strtol(exporter, NULL, 10) : 0;
    err = err ?: check_options(&options, from, error) ?: run(argv[optind], &options, error);
    buffer_free(&options.only);
    buffer_free(&options.exclude);
    return MIN(err, 0);
}
