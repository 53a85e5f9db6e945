#include "api/mcp/session.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/mcp/changes.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"
#include "policy/secret_rule.h"
#include "runtime/container/store.h"
#include "runtime/job/options.h"
#include "runtime/sandbox/snapshot.h"

#define STORE_CHANGES "changes"

struct session session;

static pid_t keeper;
static int lifeline = -1;

static int read_options(struct error *error)
{
    AUTO_BUFFER struct buffer list = BUFFER_INIT(2 * MIB);
    CLEANUP(job_options_free) struct job_options options = JOB_OPTIONS_INIT("mcp");
    buffer_append(&list, buffer_text(&session.launch.options), session.launch.options.size);
    if (!buffer_extend(&list, sizeof(char *)))
        return error_set(error, E2BIG, "too many options");
    const char *global_policy = launch_flag(&session.launch, "policy");
    if (global_policy && job_options_add(&options, "policy", global_policy, error))
        return -error->code;
    for (char **words = (char **)(void *)list.data; *words;) {
        if (strncmp(*words, "--", 2) != 0 || !(*words)[2])
            return error_set(error, EINVAL, "mcp takes only options, and not \"%s\" (see csbx mcp --help)",
                             TEXT_SHOW(*words));
        if (job_options_take(&options, &words, error))
            return -error->code;
    }
    return job_options_apply(&options, &session.policy, error);
}

/* No option may consume the client's messages, as `--policy -` would. */
static int read_options_without_input(struct error *error)
{
    AUTO_CLOSE int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0),
                   nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input < 0 || nothing < 0 || dup2(nothing, STDIN_FILENO) < 0)
        return error_system(error, errno, "standard input");
    int err = read_options(error);
    return dup2(input, STDIN_FILENO) < 0 ? error_system(error, errno, "standard input") : err;
}

/* The path of a result must lead through no symlink. */
static int place_changes(struct error *error)
{
    const char *store = session.launch.place.store;
    char real[PATH_MAX];
    AUTO_CLOSE int directory = store_open(store, STORE_CHANGES, true, error);
    if (directory < 0)
        return directory;
    if (!realpath(store, real))
        return error_system(error, errno, "%s", store);
    if (snprintf(session.changes, PATH_MAX, "%s/" STORE_CHANGES "/%s.tar", real, session.name) >= PATH_MAX)
        return error_system(error, ENAMETOOLONG, "%s", store);
    return 0;
}

/* Only `csbx up` needs the values of --secret, and no process but the proxy may keep them. */
static void forget_secrets(void)
{
    for (size_t i = 0; i < session.policy.secrets.count; i++) {
        struct secret_rule rule;
        if (secret_rule_parse(session.policy.secrets.items[i], &rule, &(struct error){0}) || rule.file)
            continue;
        char *value = getenv(rule.name);
        if (value)
            explicit_bzero(value, strlen(value));
    }
}

/* Returns the exit status. */
static int take_down(struct sandbox *sandbox)
{
    AUTO_BUFFER struct buffer messages = BUFFER_INIT(16 * MIB);
    struct error error;
    int err = sandbox_down(sandbox, &(struct sandbox_remains){.messages = &messages}, &error);
    fd_write_all(log_fd(), buffer_text(&messages), messages.size);
    /* The user may have run `csbx down`. */
    if (err && err != -ENOENT)
        log_error("%s", error.text);
    changes_hand_over();
    return err && err != -ENOENT ? EXIT_SANDBOX_FAILED : 0;
}

static int run_keeper(int server)
{
    char byte;
    if (recv(server, &byte, 1, 0) != 1)
        return 0;
    const char *options[] = {"--changes", session.changes, NULL};
    AUTO_BUFFER struct buffer warnings = BUFFER_INIT(16 * MIB);
    const struct sandbox_spawn_request request = {.options = *session.changes ? options : NULL,
                                                  .labels = {&(struct oci_pair){SNAPSHOT_OWNER_LABEL, ""}, 1},
                                                  .warnings = &warnings};
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    struct error error = {0};
    int err = launch_spawn(&session.launch, session.name, &request, &error)
                  ?: sandbox_open(&sandbox, &session.launch.place, session.name, &error);
    forget_secrets();
    fd_write_all(log_fd(), buffer_text(&warnings), warnings.size);
    AUTO_CLOSE int tie = err ? err : sandbox_tie(&sandbox, &error);
    fd_send(server, tie < 0 ? &error : &(struct error){0}, sizeof(error), -1);
    while (tie >= 0 && recv(server, &byte, 1, 0) > 0)
        continue;
    return err ? EXIT_SANDBOX_FAILED : take_down(&sandbox);
}

/* The keeper leaves the server's process group and blocks signals, so that what ends the server spares it. */
static int fork_keeper(struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    keeper = fork();
    if (keeper < 0)
        return error_system(error, errno, "fork");
    if (keeper) {
        lifeline = fd_take(&ours);
        forget_secrets();
        return 0;
    }
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "csbx-keeper");
    log_set_timeout(SECOND);
    fd_close(&ours);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    _exit(run_keeper(theirs));
}

int session_prepare(struct error *error)
{
    uint32_t tag;
    if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
        return error_system(error, errno, "getrandom");
    snprintf(session.name, sizeof(session.name), "mcp-%08" PRIx32, tag);
    if (read_options_without_input(error))
        return -error->code;
    if (session.policy.report_fd)
        return error_set(error, EINVAL, "--report-fd is not for mcp; --report writes a file");
    for (size_t i = 0; i < session.policy.mount_count; i++)
        session.has_copies |= session.policy.mounts[i].kind == POLICY_COPY_ON_WRITE;
    if (session.policy.changes)
        snprintf(session.changes, sizeof(session.changes), "%s", session.policy.changes);
    else if (session.has_copies && place_changes(error))
        return -error->code;
    return fork_keeper(error);
}

int session_start(struct error *error)
{
    static bool started;
    if (started)
        return 0;
    started = true;
    if (fd_send(lifeline, "", 1, -1) || fd_receive(lifeline, error, sizeof(*error), NULL) != sizeof(*error))
        return error_set(error, ECHILD, "the process that keeps the sandbox has died");
    if (!error->code && session.has_copies)
        changes_announce();
    return -error->code;
}

void session_exit(int status)
{
    int wait_status = 0;
    shutdown(lifeline, SHUT_RDWR);
    if (keeper > 0)
        TEMP_FAILURE_RETRY(waitpid(keeper, &wait_status, 0));
    _exit(status ?: exit_status_of(wait_status));
}

void session_describe(struct buffer *out)
{
    static const char *const kinds[] = {
        [POLICY_READ_ONLY] = "is the user's, and read-only",
        [POLICY_READ_WRITE] = "is the user's own, so what you change there is real and no rollback undoes it",
        [POLICY_COPY_ON_WRITE] = "is a copy of the user's, who reviews your changes there and may apply them",
    };
    const struct policy *policy = &session.policy;
    buffer_printf(out,
                  "These tools work in one Linux sandbox, which lasts as long as this server. Its rules are "
                  "the user's, and no tool can change them.");
    for (size_t i = 0; i < policy->mount_count; i++)
        buffer_printf(out, " %s %s.", TEXT_SHOW(policy->mounts[i].destination),
                      kinds[policy->mounts[i].kind]);
    buffer_printf(out, " All %sfiles are discarded at the end.", policy->mount_count ? "other " : "");
    const struct policy_list *rules = &policy->network.layers[0];
    buffer_printf(out,
                  rules->count ? " The network is limited to:" : " There is no network, but for localhost");
    for (size_t i = 0; i < rules->count; i++)
        buffer_printf(out, "%s %s", i ? "," : "", TEXT_SHOW(rules->items[i]));
    buffer_printf(out, ".");
    for (size_t i = 0; i < policy->secrets.count; i++) {
        struct secret_rule rule;
        const char *text = policy->secrets.items[i];
        if (secret_rule_parse(text, &rule, &(struct error){0}) || !rule.has_host)
            continue;
        const char *host = text + strlen(rule.name) + 1;
        buffer_printf(out,
                      " $%s stands in for a secret, and works as that in the headers of requests to %.*s.",
                      rule.name, (int)strcspn(host, ","), host);
    }
}
