#include "sentry/kernel/credentials.h"

#include <errno.h>
#include <linux/securebits.h>
#include <linux/xattr.h>
#include <string.h>

#include "sentry/vfs/attributes.h"

/* The capabilities that follow the file system uid. */
#define FILE_CAPABILITIES \
    (CAPABILITY(CAP_CHOWN) | CAPABILITY(CAP_DAC_OVERRIDE) | CAPABILITY(CAP_DAC_READ_SEARCH) | \
     CAPABILITY(CAP_FOWNER) | CAPABILITY(CAP_FSETID) | CAPABILITY(CAP_LINUX_IMMUTABLE) | \
     CAPABILITY(CAP_MAC_OVERRIDE) | CAPABILITY(CAP_MKNOD))

static struct ids *ids_of(struct task *task, enum id_kind kind)
{
    return kind == USER_IDS ? &task->caller.creds.user : &task->caller.creds.group;
}

static bool may_set_any(const struct task *task, enum id_kind kind)
{
    return creds_capable(&task->caller.creds, kind == USER_IDS ? CAP_SETUID : CAP_SETGID);
}

static bool holds(const struct ids *ids, uint32_t id)
{
    return id == ID_UNCHANGED || id == ids->real || id == ids->effective || id == ids->saved;
}

static uint32_t or_unchanged(uint32_t id, uint32_t present)
{
    return id == ID_UNCHANGED ? present : id;
}

static void follow_uid_change(struct creds *creds, const struct ids *before)
{
    if (holds(before, 0) && !holds(&creds->user, 0)) {
        if (!(creds->securebits & SECBIT_KEEP_CAPS))
            creds->permitted = creds->effective = 0;
        creds->ambient = 0;
    }
    if (!before->effective && creds->user.effective)
        creds->effective = 0;
    if (before->effective && !creds->user.effective)
        creds->effective = creds->permitted;
}

/*
 * A task whose identity changes stops being dumpable, since its memory may hold more than the new identity
 * may read.
 */
static void note_changed_identity(struct task *task)
{
    task->process->dumpable = false;
    task->parent_death_signal = 0;
}

static int change_ids(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective, uint32_t saved)
{
    struct ids *ids = ids_of(task, kind), before = *ids;
    *ids = (struct ids){real, effective, saved, effective};
    if (kind == USER_IDS && !(task->caller.creds.securebits & SECBIT_NO_SETUID_FIXUP))
        follow_uid_change(&task->caller.creds, &before);
    if (effective != before.effective || effective != before.filesystem)
        note_changed_identity(task);
    return 0;
}

int task_set_id(struct task *task, enum id_kind kind, uint32_t id)
{
    const struct ids *ids = ids_of(task, kind);
    if (id == ID_UNCHANGED)
        return -EINVAL;
    if (may_set_any(task, kind))
        return change_ids(task, kind, id, id, id);
    return id == ids->real || id == ids->saved ? change_ids(task, kind, ids->real, id, ids->saved) : -EPERM;
}

int task_set_real_and_effective(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective)
{
    const struct ids *ids = ids_of(task, kind);
    bool real_allowed = real == ID_UNCHANGED || real == ids->real || real == ids->effective;
    if (!may_set_any(task, kind) && !(real_allowed && holds(ids, effective)))
        return -EPERM;
    bool saved_follows = real != ID_UNCHANGED || or_unchanged(effective, ids->real) != ids->real;
    effective = or_unchanged(effective, ids->effective);
    return change_ids(task, kind, or_unchanged(real, ids->real), effective,
                      saved_follows ? effective : ids->saved);
}

int task_set_three_ids(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective,
                       uint32_t saved)
{
    const struct ids *ids = ids_of(task, kind);
    if (!may_set_any(task, kind) && !(holds(ids, real) && holds(ids, effective) && holds(ids, saved)))
        return -EPERM;
    return change_ids(task, kind, or_unchanged(real, ids->real), or_unchanged(effective, ids->effective),
                      or_unchanged(saved, ids->saved));
}

uint32_t task_set_filesystem_id(struct task *task, enum id_kind kind, uint32_t id)
{
    struct creds *creds = &task->caller.creds;
    struct ids *ids = ids_of(task, kind);
    uint32_t before = ids->filesystem;
    if (id == ID_UNCHANGED || id == before || !(holds(ids, id) || may_set_any(task, kind)))
        return before;
    ids->filesystem = id;
    note_changed_identity(task);
    if (kind == USER_IDS && !(creds->securebits & SECBIT_NO_SETUID_FIXUP)) {
        if (!before)
            creds->effective &= ~FILE_CAPABILITIES;
        if (!id)
            creds->effective |= creds->permitted & FILE_CAPABILITIES;
    }
    return before;
}

int creds_set_capabilities(struct creds *creds, uint64_t effective, uint64_t permitted, uint64_t inheritable)
{
    effective &= ALL_CAPABILITIES;
    permitted &= ALL_CAPABILITIES;
    inheritable &= ALL_CAPABILITIES;
    uint64_t may_inherit =
        creds->bounding & (creds_capable(creds, CAP_SETPCAP) ? ALL_CAPABILITIES : creds->permitted);
    if (inheritable & ~(creds->inheritable | may_inherit) || permitted & ~creds->permitted ||
        effective & ~permitted)
        return -EPERM;
    creds->effective = effective;
    creds->permitted = permitted;
    creds->inheritable = inheritable;
    creds->ambient &= permitted & inheritable;
    return 0;
}

struct file_capabilities {
    bool present, effective;
    uint64_t permitted, inheritable;
};

static struct file_capabilities read_file_capabilities(struct caller *caller, const struct path *program)
{
    struct vfs_ns_cap_data stored = {0};
    AUTO_BUFFER struct buffer value = BUFFER_INIT(sizeof(stored));
    if (program->mount->flags & MS_NOSUID || vfs_xattr_get(caller, program, XATTR_NAME_CAPS, &value) ||
        value.size < XATTR_CAPS_SZ_1)
        return (struct file_capabilities){0};
    memcpy(&stored, value.data, value.size);
    return (struct file_capabilities){
        .present = !stored.rootid,
        .effective = stored.magic_etc & VFS_CAP_FLAGS_EFFECTIVE,
        .permitted = (stored.data[0].permitted | (uint64_t)stored.data[1].permitted << 32) & ALL_CAPABILITIES,
        .inheritable = stored.data[0].inheritable | (uint64_t)stored.data[1].inheritable << 32,
    };
}

static void apply_set_id_bits(struct creds *creds, const struct path *program)
{
    const struct inode *inode = program->dentry->inode;
    if (creds->no_new_privileges || program->mount->flags & MS_NOSUID)
        return;
    if (inode->mode & S_ISUID)
        creds->user.effective = inode->uid;
    if (inode->mode & S_ISGID && inode->mode & S_IXGRP)
        creds->group.effective = inode->gid;
}

int creds_for_exec(struct caller *caller, const struct path *program, bool shares_fs, struct creds *out,
                   bool *secure)
{
    const struct creds *before = &caller->creds;
    struct file_capabilities file = read_file_capabilities(caller, program);
    bool raise_all = file.present && file.effective;
    uint64_t permitted =
        file.present ? (file.permitted & before->bounding) | (file.inheritable & before->inheritable) : 0;
    if (raise_all && file.permitted & ~permitted)
        return -EPERM;

    creds_copy(out, before);
    apply_set_id_bits(out, program);
    bool is_root = !out->user.real || (!out->user.effective && !file.present);
    if (is_root && !(before->securebits & SECBIT_NOROOT)) {
        permitted = before->bounding | before->inheritable;
        raise_all |= !out->user.effective;
    }
    bool set_id = out->user.effective != before->user.real || out->group.effective != before->group.real;
    if ((before->no_new_privileges || shares_fs) && (set_id || permitted & ~before->permitted)) {
        if (before->no_new_privileges || !creds_capable(before, CAP_SETUID)) {
            out->user.effective = out->user.real;
            out->group.effective = out->group.real;
        }
        permitted &= before->permitted;
    }
    out->user.saved = out->user.filesystem = out->user.effective;
    out->group.saved = out->group.filesystem = out->group.effective;
    if (file.present || set_id)
        out->ambient = 0;
    out->permitted = permitted | out->ambient;
    out->effective = raise_all ? out->permitted : out->ambient;
    out->securebits &= ~SECBIT_KEEP_CAPS;
    *secure = set_id || (out->user.real && (raise_all || out->permitted & ~out->ambient));
    return 0;
}
