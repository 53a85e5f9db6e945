#!/usr/bin/env bats
# `csbx changes --apply` holds back what would make git run the job's code on the host.
# shellcheck disable=SC2016 # the guest's shell expands these

load helpers
load 'do'
load changes

GIT='git -c user.name=a -c user.email=a@example.test -c protocol.file.allow=always'

setup() {
    call_as user
    export HOME=$WORK
    in_project "git init -q; echo 1 >file; git add file; $GIT commit -qm first"
}

# assert_held PATH...: --apply holds back just these, and applies the rest.
assert_held() {
    apply_changes
    assert_status 0
    assert_equal "$(sed -n 's/.*held back project\/\([^:]*\):.*/\1/p' <<<"$stderr" | sort)" "$(printf '%s\n' "$@" | sort)"
}

@test "hooks and commands are listed first and held back, until --with-git-hooks" {
    in_job 'echo 2 >file; echo true >.git/hooks/pre-commit; git config core.fsmonitor ./evil'
    run_changes "$CHANGES"
    assert_equal "${lines[0]}" 'Held back:'
    assert_held .git/hooks/pre-commit .git/config
    assert_contains "$stderr" core.fsmonitor --with-git-hooks
    [[ $(<project/file) == 2 && ! -e project/.git/hooks/pre-commit && $(<project/.git/config) != *evil* ]]
    apply_changes --force
    [[ ! -e project/.git/hooks/pre-commit ]]
    apply_changes --with-git-hooks
    [[ -e project/.git/hooks/pre-commit && $(<project/.git/config) == *evil* ]]
}

@test "what init, clone, commit, remote, submodule and worktree leave is applied" {
    in_project 'git config core.editor vi'
    in_job "git remote add origin https://example.test/a.git; git config user.name Somebody; git init -q fresh
        git clone -q . clone; git clone -q --bare . bare.git; $GIT submodule -q add /work/clone sub; $GIT commit -qm second
        git -C clone worktree add -q ../tree; echo 'gitdir: ../clone/.git/worktrees/tree' >tree/.git"
    assert_held
    run in_project 'git remote; git -C sub log --format=%s; git -C tree log --format=%s; git log -1 --format=%s'
    assert_output origin first first second
}

@test "each kind of setting that runs a command is held, however it is spelled" {
    local setting
    for setting in '[CORE] Pager = x' '[alias]\nst = !x' '[filter "a"]\nclean = x' '[include]\npath = ../file' \
        '[core]\nhooksPath = h' '[remote "a"]\nurl = ext::x' '[submodule "a"]\nupdate = !x' '[core]\nworktree = /' \
        '[user]\nname = "a\\\\"\n[core]sshCommand=x' '[unheard]\nof = x' '[broken'; do
        in_job "printf '$setting\n' >>.git/config"
        assert_held .git/config
    done
}

@test "nested, bare and linked repositories are guarded too" {
    in_job 'git init -q nested; echo x >nested/.git/hooks/post-merge
        git init -q --bare docs; git -C docs config core.fsmonitor x
        git init -q --bare .git/modules/sub; echo x >.git/modules/sub/hooks/post-checkout
        mkdir pointer common; echo "gitdir: ../nowhere" >pointer/.git; echo ../common >.git/commondir
        mkdir -p upper/.GIT/Hooks .git/rebase-merge; echo x >upper/.GIT/Hooks/pre-push
        echo "exec x" >.git/rebase-merge/git-rebase-todo
        rm -r nested/.git/config; ln -s ../../file nested/.git/config'
    assert_held nested/.git/{hooks/post-merge,config} docs/config .git/modules/sub/hooks/post-checkout pointer/.git \
        .git/{commondir,rebase-merge/git-rebase-todo} upper/.GIT/Hooks/pre-push
}

@test "what the host's own settings and hooks lead to is guarded" {
    in_project 'mkdir -p scripts .husky/_; touch scripts/hook scripts/filter shared; ln -s ../../scripts/hook .git/hooks/pre-push
        git config core.hooksPath .husky/_; git config include.path ../shared; git config filter.a.clean "sh scripts/filter"
        git config --global core.hooksPath .githooks'
    in_job 'mkdir .githooks; for name in scripts/hook scripts/filter scripts/other .husky/pre-commit .githooks/pre-push; do
        echo x >$name; done; git config -f shared core.pager x'
    assert_held scripts/{hook,filter} .husky/pre-commit .githooks/pre-push shared
    [[ -e project/scripts/other ]]
}

@test "a repository cannot be put together by two jobs, or through a folder inside it" {
    in_job 'mkdir part; git config -f part/config core.fsmonitor x'
    assert_held
    in_job 'mkdir part/objects part/refs; cp .git/HEAD part'
    assert_held part/{HEAD,objects,refs}
    run_do --cow project/.git/hooks:/work --changes "$CHANGES" -- touch /work/pre-commit
    run_changes "$CHANGES" --apply project/.git/hooks
    assert_contains "$stderr" 'held back project/.git/hooks/pre-commit'
}

@test "a moved repository does not lose the hooks that are held back" {
    in_project 'git init -q old; echo mine >old/.git/hooks/pre-commit'
    in_job 'mv old new'
    assert_held {old,new}/.git/hooks/pre-commit
    assert_files project/old .git/hooks/pre-commit
}
