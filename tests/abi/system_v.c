/* System V shared memory and semaphores. Every test removes what it makes. */
#include "tests/abi/support.h"

#include <sys/sem.h>
#include <sys/shm.h>

/* A key that no other running test has. */
static key_t own_key(void)
{
    return 0x5b000000 | getpid();
}

static char *attach(int id, int flags)
{
    char *address = shmat(id, NULL, flags);
    CHECK_OK(address);
    return address;
}

static struct shmid_ds segment_status(int id)
{
    struct shmid_ds status;
    CHECK_OK(shmctl(id, IPC_STAT, &status));
    return status;
}

static int change(int id, unsigned short number, short amount, short flags)
{
    return semop(id, &(struct sembuf){number, amount, flags}, 1);
}

static int make_semaphores(int count)
{
    return CHECK_OK(semget(IPC_PRIVATE, count, 0600));
}

TEST(a_segment_is_found_by_key)
{
    CHECK_ERRNO(shmget(own_key(), 100, 0), ENOENT);
    CHECK_ERRNO(shmget(own_key(), 0, IPC_CREAT | 0600), EINVAL);
    int id = CHECK_OK(shmget(own_key(), 100, IPC_CREAT | 0640));
    CHECK_EQ(shmget(own_key(), 0, 0), id);
    CHECK_ERRNO(shmget(own_key(), 101, 0), EINVAL);
    CHECK_ERRNO(shmget(own_key(), 100, IPC_CREAT | IPC_EXCL), EEXIST);
    struct shmid_ds status = segment_status(id);
    CHECK(status.shm_segsz == 100 && status.shm_cpid == getpid() && status.shm_perm.mode == 0640);
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    CHECK_ERRNO(shmat(id, NULL, 0), EINVAL);
}

TEST(a_removed_segment_is_shared_until_its_last_detach)
{
    int id = CHECK_OK(shmget(IPC_PRIVATE, 10000, 0600));
    char *writable = attach(id, 0), *readable = attach(id, SHM_RDONLY);
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    IN_CHILD(CHECK_EQ(segment_status(id).shm_nattch, 4), attach(id, 0)[9999] = 'a', writable[0] = 'b');
    CHECK(readable[9999] == 'a' && readable[0] == 'b');
    CHECK_EQ(segment_status(id).shm_nattch, 2);
    CHECK_ERRNO(mprotect(readable, 1, PROT_WRITE), EACCES);
    CHECK_ERRNO(shmdt(writable + PAGE_BYTES), EINVAL);
    CHECK_OK(shmdt(writable));
    CHECK_ERRNO(mprotect(writable, 1, PROT_READ), ENOMEM);
    CHECK_OK(shmdt(readable));
    CHECK_ERRNO(shmctl(id, IPC_STAT, &(struct shmid_ds){0}), EINVAL);
}

TEST(an_attachment_ends_with_its_mapping_and_moves_with_it)
{
    int id = CHECK_OK(shmget(IPC_PRIVATE, PAGE_BYTES, 0600));
    char *unmapped = attach(id, 0), *covered = attach(id, 0), *moved = attach(id, 0);
    CHECK_OK(shmctl(id, IPC_RMID, NULL));
    CHECK_OK(munmap(unmapped, PAGE_BYTES));
    CHECK_EQ(segment_status(id).shm_nattch, 2);

    CHECK_OK(mmap(covered, PAGE_BYTES, PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK_ERRNO(shmdt(covered), EINVAL);
    *covered = 1;

    CHECK_OK(mremap(moved, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, covered));
    CHECK_EQ(segment_status(id).shm_nattch, 1);
    CHECK_OK(shmdt(covered));
    CHECK_ERRNO(shmctl(id, IPC_STAT, &(struct shmid_ds){0}), EINVAL);
}

TEST(segments_and_semaphores_obey_their_modes)
{
    need_root();
    int segment = CHECK_OK(shmget(IPC_PRIVATE, 1, 0644)), set = make_semaphores(1);
    int result = outcome(SPAWN({
        become(USER);
        attach(segment, SHM_RDONLY);
        CHECK_ERRNO(shmat(segment, NULL, 0), EACCES);
        CHECK_ERRNO(shmctl(segment, IPC_RMID, NULL), EPERM);
        CHECK_ERRNO(change(set, 0, 1, 0), EACCES);
        CHECK_ERRNO(semctl(set, 0, IPC_RMID), EPERM);
    }));
    CHECK(!shmctl(segment, IPC_RMID, NULL) && !semctl(set, 0, IPC_RMID));
    CHECK_EQ(result, 0);
}

TEST(semaphore_operations_apply_all_or_none)
{
    int id = make_semaphores(2);
    unsigned short values[] = {1, 0};
    CHECK_OK(semctl(id, 0, SETALL, values));
    CHECK_ERRNO(semop(id, (struct sembuf[]){{0, -1, 0}, {1, -1, IPC_NOWAIT}}, 2), EAGAIN);
    CHECK_EQ(semctl(id, 0, GETVAL), 1);
    CHECK_OK(semop(id, (struct sembuf[]){{0, -1, 0}, {1, 5, 0}}, 2));
    CHECK(!semctl(id, 0, GETALL, values) && values[0] == 0 && values[1] == 5);
    CHECK_EQ(semctl(id, 1, GETPID), getpid());
    CHECK_ERRNO(change(id, 2, 1, 0), EFBIG);
    CHECK_ERRNO(change(id, 1, 32767, 0), ERANGE);
    CHECK_ERRNO(semctl(id, 0, SETVAL, -1), ERANGE);
    CHECK_OK(semctl(id, 0, IPC_RMID));
}

TEST(a_semaphore_wait_ends_with_a_post_or_a_removal)
{
    int id = make_semaphores(2);
    CHECK_OK(semctl(id, 1, SETVAL, 1));
    pid_t child = SPAWN(CHECK_OK(change(id, 0, -1, 0)), CHECK_ERRNO(change(id, 1, 0, 0), EIDRM));
    WAIT_UNTIL(semctl(id, 0, GETNCNT) == 1);
    CHECK_OK(change(id, 0, 1, 0));
    WAIT_UNTIL(semctl(id, 1, GETZCNT) == 1);
    CHECK_OK(semctl(id, 0, IPC_RMID));
    CHECK_EQ(outcome(child), 0);
}

TEST(a_semaphore_wait_ends_with_a_timeout_or_any_handler)
{
    int id = make_semaphores(1);
    CHECK_ERRNO(semtimedop(id, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){0, MILLISECOND}), EAGAIN);
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(5 * MILLISECOND);
    CHECK_ERRNO(change(id, 0, -1, 0), EINTR);
    CHECK_OK(semctl(id, 0, IPC_RMID));
}

TEST(an_exit_undoes_marked_operations)
{
    int id = make_semaphores(1);
    IN_CHILD(CHECK_OK(change(id, 0, 5, 0)), CHECK_OK(change(id, 0, -2, SEM_UNDO)));
    CHECK_EQ(semctl(id, 0, GETVAL), 5);
    CHECK_OK(semctl(id, 0, IPC_RMID));
}

TEST(the_limits_are_reported_and_no_segment_outgrows_a_file)
{
    struct shminfo memory;
    struct seminfo semaphores;
    CHECK_OK(shmctl(0, IPC_INFO, (struct shmid_ds *)&memory));
    CHECK_EQ(memory.shmmin, 1);
    CHECK_ERRNO(shmget(IPC_PRIVATE, SIZE_MAX - (1UL << 24), 0600), EINVAL);
    CHECK_OK(semctl(0, 0, IPC_INFO, &semaphores));
    CHECK_EQ(semaphores.semusz, 20);
}
