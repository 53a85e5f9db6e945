/* /proc/locks, which lslocks and lsof read. */
#include <sys/sysmacros.h>

#include "sentry/fs/proc/files.h"
#include "sentry/vfs/lock.h"

struct lock_table {
    struct buffer *out;
    int rows;
};

static void show_lock(void *context, const struct inode *inode, const struct lock_request *lock)
{
    struct lock_table *table = context;
    const char *kind = lock->whole_file ? "FLOCK " : lock->pid < 0 ? "OFDLCK" : "POSIX ";
    buffer_printf(table->out, "%d: %s ADVISORY  %s %d %02x:%02x:%lu %ld ", ++table->rows, kind,
                  lock->type == F_RDLCK ? "READ" : "WRITE", lock->pid, major(inode->device),
                  minor(inode->device), inode->number, lock->first);
    buffer_printf(table->out, lock->last == INT64_MAX ? "EOF\n" : "%ld\n", lock->last);
}

int proc_show_locks(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    /* That applies the locks that stubs have posted. */
    stub_cache_invalidate_all();
    lock_visit_all(show_lock, &(struct lock_table){out, 0});
    return 0;
}
