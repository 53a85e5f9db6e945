#include "sentry/kernel/memory/host_maps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

int host_maps_read(const struct task *task, enum host_task_file file, struct buffer *out)
{
    buffer_truncate(out, 0);
    return host_read_task_file(task->process->pid, task->tid, file, out);
}

/* Cuts the next line off `*text`. NULL at the end. */
static char *take_line(char **text)
{
    return *text && **text ? strsep(text, "\n") : NULL;
}

/* The figures of smaps have capitalised labels, and addresses are in lower case. */
bool host_maps_take(char **text, struct host_mapping *out)
{
    unsigned major, minor;
    int name = 0;
    const char *line = take_line(text);
    *out = (struct host_mapping){.flags = ""};
    if (!line ||
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &out->start, &out->end,
               out->permissions, &out->offset, &major, &minor, &out->file.inode, &name) != 7)
        return false;
    out->file.device = makedev(major, minor);
    out->file.name_hash = hash_bytes(0, line + name, strlen(line + name));
    while (*text && **text >= 'A' && **text <= 'Z') {
        line = take_line(text);
        out->has_own_pages |= host_text_field(line, "Anonymous", 10) || host_text_field(line, "Swap", 10);
        if (!strncmp(line, "VmFlags:", strlen("VmFlags:")))
            out->flags = line;
    }
    return true;
}
