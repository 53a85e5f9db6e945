#include "runtime/job/draft.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"

char *draft_text(struct job_draft *draft, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : oci_config_allocate(draft->config, (size_t)length + 1, 1);
    draft->failed |= !text;
    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *draft_copy(struct job_draft *draft, const void *data, size_t size)
{
    void *copy = oci_config_allocate(draft->config, size, 1);
    draft->failed |= !copy;
    return copy ? memcpy(copy, data, size) : NULL;
}

void draft_add_file(struct job_draft *draft, const char *path, mode_t mode, const char *text)
{
    struct oci_file file = {
        .path = draft_text(draft, "%s", path),
        .mode = mode,
        .text = text ? draft_text(draft, "%s", text) : NULL,
    };
    buffer_append(&draft->files, &file, sizeof(file));
}

void draft_add_users_directory(struct job_draft *draft, const char *path, mode_t mode)
{
    const struct oci_process *process = &draft->config->process;
    struct oci_file directory = {draft_text(draft, "%s", path), S_IFDIR | mode, process->uid, process->gid,
                                 .text = NULL};
    buffer_append(&draft->files, &directory, sizeof(directory));
}

static bool has_file(const struct job_draft *draft, const char *path)
{
    buffer_for_each (file, &draft->files, struct oci_file)
        if (!strcmp(file->path, path))
            return true;
    return false;
}

void draft_add_users_parents(struct job_draft *draft, const char *home, const char *path)
{
    char parent[PATH_MAX];
    for (const char *slash = path_within(path, home); slash && *slash && (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
        if (!has_file(draft, parent))
            draft_add_users_directory(draft, parent, 0755);
    }
}
