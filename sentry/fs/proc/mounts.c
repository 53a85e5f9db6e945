/* The mount tables. A bind's source is given as its type, since the real one is a path of the host. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "sentry/fs/proc/files.h"

static const char *type_of(const struct mount *mount)
{
    return mount->root->inode->fs->type;
}

static const char *source_of(const struct mount *mount)
{
    return mount->label ? mount->label : type_of(mount);
}

static const char *access_of(const struct mount *mount)
{
    return mount->flags & MS_RDONLY ? "ro" : "rw";
}

static void append_path(struct buffer *out, const char *path)
{
    proc_append_escaped(out, path, " \t\n\\");
    buffer_printf(out, " ");
}

static void append_options(struct buffer *out, const struct mount *mount)
{
    unsigned long flags = mount->flags;
    buffer_printf(out, "%s%s%s%s%s%s%s%s", access_of(mount), flags & MS_NOSUID ? ",nosuid" : "",
                  flags & MS_NODEV ? ",nodev" : "", flags & MS_NOEXEC ? ",noexec" : "",
                  flags & MS_NOATIME ? ",noatime" : "", flags & MS_NODIRATIME ? ",nodiratime" : "",
                  flags & (MS_NOATIME | MS_STRICTATIME) ? "" : ",relatime",
                  flags & MS_NOSYMFOLLOW ? ",nosymfollow" : "");
}

static void append_mount(struct buffer *out, const struct mount *mount, const char *point)
{
    append_path(out, source_of(mount));
    append_path(out, point);
    buffer_printf(out, "%s ", type_of(mount));
    append_options(out, mount);
    buffer_printf(out, " 0 0\n");
}

/* Where in its file system the mount starts. */
static void append_subtree(struct buffer *out, const struct mount *mount)
{
    struct mount whole = {.root = mount->root};
    while (whole.root->parent)
        whole.root = whole.root->parent;
    char text[PATH_MAX];
    int length =
        path_format(&(struct path){&whole, mount->root}, &(struct path){&whole, whole.root}, text, NULL);
    append_path(out, length < 0 ? "/" : text);
}

static void append_mount_info(struct buffer *out, const struct mount *mount, const char *point)
{
    dev_t device = mount->root->inode->device;
    buffer_printf(out, "%d %d %u:%u ", mount->id, mount->parent ? mount->parent->id : 0, major(device),
                  minor(device));
    append_subtree(out, mount);
    append_path(out, point);
    append_options(out, mount);
    buffer_printf(out, " - %s ", type_of(mount));
    append_path(out, source_of(mount));
    buffer_printf(out, "%s\n", access_of(mount));
}

/* Shows the mounts under the process's root. */
static int show_table(const struct synthetic_key *key, struct buffer *out,
                      void (*append)(struct buffer *out, const struct mount *mount, const char *point))
{
    const struct task *task = synthetic_task(key);
    if (!task)
        return -EINVAL;
    list_for_each (mount, &mount_list, struct mount, link) {
        char point[PATH_MAX];
        bool reachable;
        if (path_format(&(struct path){mount, mount->root}, &task->caller.fs->root->path, point,
                        &reachable) >= 0 &&
            reachable)
            append(out, mount, point);
    }
    return 0;
}

int proc_show_mounts(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    return show_table(key, out, append_mount);
}

int proc_show_mountinfo(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    return show_table(key, out, append_mount_info);
}

/* The types in use. Those of the host count as being on a device, which is how psutil picks out disks. */
int proc_show_filesystems(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    list_for_each (mount, &mount_list, struct mount, link) {
        char ending[NAME_MAX];
        snprintf(ending, sizeof(ending), "\t%s\n", type_of(mount));
        if (!strstr(buffer_text(out), ending))
            buffer_printf(out, "%s%s", mount->root->inode->fs->host_backed ? "" : "nodev", ending);
    }
    return 0;
}
