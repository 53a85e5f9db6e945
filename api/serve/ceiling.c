#include "api/serve/ceiling.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/serve/instance.h"
#include "policy/input_file.h"
#include "runtime/job/options.h"

/* Each `csbx up` reads these files anew, with none of the server's descriptors. */
static int refuse_descriptors(const struct buffer *words, struct error *error)
{
    static const char *const names[] = {"--policy", "--env-file"};
    buffer_for_each (word, words, const char *)
        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
            size_t length = strlen(names[i]);
            if (strncmp(*word, names[i], length) != 0)
                continue;
            bool is_last = (const char *)(word + 1) == words->data + words->size;
            const char *path = (*word)[length] ? *word + length + 1 : is_last ? "" : word[1];
            struct stat status;
            if (input_file_descriptor(path) >= 0 || (!stat(path, &status) && S_ISFIFO(status.st_mode)))
                return error_set(error, EINVAL, "%s is read for each sandbox, so it has to be a regular file",
                                 names[i]);
        }
    return 0;
}

static int read_policy(struct policy *policy, struct error *error)
{
    const struct launch *launch = &server.launch;
    CLEANUP(job_options_free) struct job_options options = JOB_OPTIONS_INIT("serve");
    AUTO_BUFFER struct buffer words = BUFFER_INIT(2 * MIB);
    buffer_append(&words, launch->options.data, launch->options.size);
    if (!buffer_extend(&words, sizeof(char *)))
        return error_set(error, ENOMEM, "out of memory");
    const char *file = launch_flag(launch, "policy");
    if (refuse_descriptors(&launch->flags, error) || refuse_descriptors(&launch->options, error) ||
        (file && job_options_add(&options, "policy", file, error)))
        return -error->code;
    for (char **rest = (char **)(void *)words.data; *rest;)
        if (job_options_take(&options, &rest, error))
            return -error->code;
    return job_options_apply(&options, policy, error);
}

static int check_result_directories(struct error *error)
{
    static const char *const names[RESULT_KINDS] = {"--audit", "--report", "--changes"};
    for (size_t i = 0; i < RESULT_KINDS; i++) {
        const char *path = server.result_directories[i];
        struct stat status;
        if (path && (stat(path, &status) || !S_ISDIR(status.st_mode)))
            return error_set(error, ENOTDIR,
                             "%s: %s is not a folder; serve writes a file for each sandbox in it", names[i],
                             path);
        if (path && access(path, W_OK))
            return error_system(error, errno, "%s: %s", names[i], path);
    }
    return 0;
}

static int try_sandbox(struct error *error)
{
    const char *results[RESULT_KINDS];
    struct instance *trial;
    if (instance_create("{\"templateID\": \"base\"}", &trial, error))
        return -error->code;
    memcpy(results, server.result_directories, sizeof(results));
    memset(server.result_directories, 0, sizeof(results));
    int err = instance_start(trial, NULL, DEFAULT_TIMEOUT, &trial->spec.network, error)
                  ?: instance_stop(trial, error);
    memcpy(server.result_directories, results, sizeof(results));
    instance_free(trial);
    return err;
}

int ceiling_check(struct error *error)
{
    CLEANUP(policy_free) struct policy policy = {0};
    if (read_policy(&policy, error) || check_result_directories(error))
        return -error->code;
    if (policy.published.count)
        return error_set(error, EINVAL,
                         "--publish is for one sandbox; clients reach each one's ports through the server");
    if (policy.audit || policy.report || policy.changes || policy.report_fd)
        return error_set(error, EINVAL,
                         "one file or descriptor cannot take the results of many sandboxes: give "
                         "--audit, --report and --changes as options, each with a folder");
    server.has_user = policy.user;
    server.has_workdir = policy.workdir;
    server.has_root = policy.rootfs || policy.image || policy.from;
    return try_sandbox(error);
}
