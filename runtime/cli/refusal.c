#include "runtime/cli/refusal.h"

#include <string.h>
#include <sys/stat.h>

#include "policy/policy_rules.h"

static const char *const result_options[] = {"report", "report-fd", "audit", "changes"};

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && strcmp(word, "--") != 0;
}

/* The value that `words[0]` gives the option `name`, or NULL. */
static const char *value_of(char **words, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(words[0], "--", 2) != 0 || strncmp(words[0] + 2, name, length) != 0)
        return NULL;
    const char *rest = words[0] + 2 + length;
    if (*rest)
        return *rest == '=' ? rest + 1 : NULL;
    return words[1] && strncmp(words[1], "--", 2) != 0 ? words[1] : NULL;
}

static char **find_separator(char **words)
{
    while (*words && strcmp(*words, "--") != 0)
        words++;
    return words;
}

/*
 * Where the options of `do` end: the job's own arguments may look like them. An unknown option is taken to
 * have a value only on a line with "--", since on any other its next word may be the command.
 */
static char **find_end_of_options(char **words)
{
    bool has_separator = *find_separator(words);
    while (*words && is_option(*words)) {
        const char *word = *words++;
        if (strchr(word, '=') || !*words || !strncmp(*words, "--", 2))
            continue;
        const struct policy_rule *rule =
            policy_rule_find(word + 2, POLICY_FOR_JOB | POLICY_OPTION, &(struct error){0});
        words += rule ? !policy_rule_is_switch(rule) : has_separator || !strcmp(word, "--policy");
    }
    return words;
}

void refusal_find_results(struct results *results, char **argv, char **command)
{
    bool is_job = !strcmp(*command, "do");
    if (results->state != RESULTS_OLD ||
        (!is_job && strcmp(*command, "run") != 0 && strcmp(*command, "create") != 0))
        return;
    char **end = is_job ? find_end_of_options(command + 1) : find_separator(command);
    CLEANUP(policy_free) struct policy policy = {0};
    struct error ignored;

    /* A policy from a pipe cannot be read twice, and its writer may never finish. */
    for (char **word = argv; word < end; word++) {
        const char *path = value_of(word, "policy");
        struct stat status;
        if (path && !stat(path, &status) && S_ISREG(status.st_mode))
            policy_read_file(&policy, path, is_job ? POLICY_FOR_JOB : POLICY_FOR_BUNDLE, &ignored);
    }
    for (char **word = command; is_job && word < end; word++) {
        for (size_t i = 0; i < ARRAY_SIZE(result_options); i++) {
            const char *value = value_of(word, result_options[i]);
            if (value)
                policy_set_option(&policy, result_options[i], value, &ignored);
        }
    }
    results_note(results, &policy);
}
