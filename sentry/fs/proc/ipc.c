/* /proc/sysvipc, which ipcs reads. */
#include "sentry/fs/proc/files.h"
#include "sentry/kernel/ipc/message_queues.h"
#include "sentry/kernel/ipc/semaphores.h"
#include "sentry/kernel/ipc/shared_memory.h"

static void show_identity(const struct ipc_object *object, struct buffer *out)
{
    buffer_printf(out, "%10d %10d  %4o ", object->permissions.__key, object->id, object->permissions.mode);
}

static void show_owners(const struct ipc_perm *permissions, struct buffer *out)
{
    buffer_printf(out, " %5u %5u %5u %5u ", permissions->uid, permissions->gid, permissions->cuid,
                  permissions->cgid);
}

int proc_show_segments(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    shared_memory_review_all();
    buffer_printf(
        out, "       key      shmid perms                  size  cpid  lpid nattch   uid   gid  cuid  cgid"
             "      atime      dtime      ctime                   rss                  swap\n");
    list_for_each (segment, &segments.objects, struct segment, object.link) {
        show_identity(&segment->object, out);
        buffer_printf(out, "%21zu %5d %5d  %5lu", segment->size, segment->creator, segment->last_user,
                      segment->attachments);
        show_owners(&segment->object.permissions, out);
        buffer_printf(out, "%10ld %10ld %10ld %21zu %21d\n", segment->attached, segment->detached,
                      segment->object.changed, segment_resident_bytes(segment), 0);
    }
    return 0;
}

int proc_show_semaphore_sets(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out,
                  "       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime\n");
    list_for_each (set, &semaphore_sets.objects, struct semaphore_set, object.link) {
        show_identity(&set->object, out);
        buffer_printf(out, "%10zu", set->count);
        show_owners(&set->object.permissions, out);
        buffer_printf(out, "%10ld %10ld\n", set->operated, set->object.changed);
    }
    return 0;
}

int proc_show_message_queues(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out,
                  "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid  cgid"
                  "      stime      rtime      ctime\n");
    list_for_each (queue, &message_queues.objects, struct message_queue, object.link) {
        show_identity(&queue->object, out);
        buffer_printf(out, " %10zu %10zu %5d %5d", queue->bytes, queue->count, queue->last_sender,
                      queue->last_receiver);
        show_owners(&queue->object.permissions, out);
        buffer_printf(out, "%10ld %10ld %10ld\n", queue->sent, queue->received, queue->object.changed);
    }
    return 0;
}
