/*
 * Rules of --allow-http from the requests that were made. A path stands for itself, unless it lies in a
 * directory in which many different names were asked for with its method, as in a package index.
 */
#include <string.h>

#include "policy/http_rule.h"
#include "runtime/summary/learning.h"

#define MAX_NAMES 8
/* Leaves a rule room for its methods. */
#define MAX_TARGET_BYTES (HTTP_RULE_MAX_BYTES - sizeof(((struct summary_entry *)0)->note) - 8)

bool learning_knows_requests(const struct learning *learning, const char *endpoint)
{
    const struct summary_entry *reached = learning_find(learning, LEARNED_ENDPOINTS, endpoint),
                               *judged = learning_find(learning, LEARNED_JUDGED, endpoint);
    return judged && (!reached || judged->count >= reached->count);
}

static struct summary_entry *add_prefix(struct summary_section *set, const char *text, size_t length)
{
    AUTO_BUFFER struct buffer prefix = BUFFER_INIT(MIB);
    buffer_append(&prefix, text, length);
    return summary_entry(set, buffer_text(&prefix), &BUFFER_INIT(0));
}

/* Enters each directory of the request with its final slash, and counts in it the names that are new. */
static void count_names(struct summary_section *tree, struct summary_section *names, const char *request)
{
    for (const char *slash = strchr(request, '/'); slash && (size_t)(slash - request) < MAX_TARGET_BYTES;
         slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash + 1 - request);
        struct summary_entry *name = add_prefix(names, request, length + strcspn(slash + 1, "/"));
        struct summary_entry *directory = add_prefix(tree, request, length);
        if (name && directory && !name->count++)
            directory->count++;
    }
}

/* No wildcard matches these. */
static bool has_delimiter(const char *path)
{
    return strchr(path, ';') || strstr(path, "%2F") || strstr(path, "%3F") || strstr(path, "%23") ||
           strstr(path, "%3B");
}

static bool is_literal_rule(const char *request)
{
    return strlen(request) < MAX_TARGET_BYTES && !strpbrk(request, "*\\") &&
           !http_rule_check(request, &(struct error){0});
}

/* The length of the directory that is to stand for the request, or 0 if the request stands for itself. */
static size_t choose_directory(struct summary_section *tree, const char *request)
{
    size_t deepest = 0, usable = MIN(strcspn(request, "*\\"), MAX_TARGET_BYTES);
    for (const char *slash = strchr(request, '/'); slash && (size_t)(slash - request) < usable;
         slash = strchr(slash + 1, '/')) {
        deepest = (size_t)(slash + 1 - request);
        const struct summary_entry *directory = add_prefix(tree, request, deepest);
        if (directory && directory->count > MAX_NAMES && !has_delimiter(slash))
            return deepest;
    }
    return is_literal_rule(request) ? 0 : deepest;
}

/* The entry's text is HOST:PORT/GLOB, and its note lists the methods. */
static void add_method(struct summary_section *targets, const char *target, const char *request)
{
    struct summary_entry *entry = summary_entry(targets, target, &BUFFER_INIT(0));
    if (!entry)
        return;
    int length = (int)strcspn(request, " ");
    for (const char *known = entry->note; *known; known += strcspn(known, ","), known += *known == ',')
        if ((int)strcspn(known, ",") == length && !strncmp(known, request, (size_t)length))
            return;
    size_t used = strlen(entry->note);
    if (used + (size_t)length + 1 < sizeof(entry->note))
        snprintf(entry->note + used, sizeof(entry->note) - used, "%s%.*s", used ? "," : "", length, request);
}

void learning_cover_requests(const struct learning *learning, struct summary_section *rules)
{
    CLEANUP(summary_section_free) struct summary_section tree, names, targets;
    summary_section_init(&tree);
    summary_section_init(&names);
    summary_section_init(&targets);
    const struct list *requests = &learning->sets[LEARNED_REQUESTS].entries;
    list_for_each (request, requests, struct summary_entry, link)
        count_names(&tree, &names, request->text);

    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    list_for_each (request, requests, struct summary_entry, link) {
        const char *target = strchr(request->text, ' ') + 1;
        buffer_truncate(&text, 0);
        buffer_append(&text, target, strcspn(target, "/"));
        if (!learning_knows_requests(learning, buffer_text(&text)))
            continue;
        size_t directory = choose_directory(&tree, request->text);
        buffer_truncate(&text, 0);
        if (directory)
            buffer_printf(&text, "%.*s**", (int)(request->text + directory - target), target);
        add_method(&targets, directory ? buffer_text(&text) : target, request->text);
    }
    list_for_each (target, &targets.entries, struct summary_entry, link) {
        buffer_truncate(&text, 0);
        buffer_printf(&text, "%s %s", target->note, target->text);
        summary_entry(rules, buffer_text(&text), &BUFFER_INIT(0));
    }
    rules->left_out += targets.left_out;
}
