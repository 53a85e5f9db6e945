/*
 * Holds back the changes by which git would run the job's code on the host, with nothing typed but an
 * ordinary git command, or with a prompt that runs `git status`.
 *
 * It judges the tree as it would be after the apply. A git directory is one named .git, or one with a HEAD
 * and either objects and refs or a commondir: so also a bare repository, a submodule's and a worktree's. Held
 * are
 *
 *   - its hooks, those in a core.hooksPath, and what a symlink among them leads to
 *   - a file of settings that gains one which is not known to be harmless; also an included file, and the
 * user's
 *   - a script that one of the host's settings names by its path
 *   - a .git file or symlink, or a commondir, unless it leads to a git directory with harmless settings alone
 *   - a HEAD that would make a git directory of one that has hooks or such settings already
 *   - an unfinished rebase's list, if that has a command
 */
#pragma once

#include "rootfs-tools/changes/changeset.h"

/* Sets HOLD_GIT. Call once the other holds are set, since a change that is held is not in that tree. */
void git_guard(struct changeset *set);
