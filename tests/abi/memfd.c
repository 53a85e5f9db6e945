/* memfd_create and seals. */
#include "tests/abi/support.h"

static int make_sealable(void)
{
    int fd = CHECK_OK(memfd_create("name", MFD_ALLOW_SEALING));
    write_text(fd, "text");
    return fd;
}

TEST(a_memfd_is_a_nameless_file_that_refuses_seals_by_default)
{
    int fd = CHECK_OK(memfd_create("", MFD_CLOEXEC));
    write_text(fd, "text");
    CHECK(S_ISREG(fd_status(fd).st_mode) && fd_status(fd).st_nlink == 0);
    CHECK_STR(map_file(fd, 4, PROT_READ, MAP_SHARED), "text");
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(fcntl(fd, F_GET_SEALS), F_SEAL_SEAL);
    CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), EPERM);
    CHECK_ERRNO(fcntl(make_pipe(0).writer, F_GET_SEALS), EINVAL);
    CHECK_ERRNO(memfd_create("name", 1 << 10), EINVAL);
    CHECK_ERRNO(memfd_create(repeated('n', 250), 0), EINVAL);
}

TEST(size_seals_fix_the_size_but_not_the_content)
{
    int fd = make_sealable();
    CHECK_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
    CHECK_ERRNO(ftruncate(fd, 3), EPERM);
    CHECK_OK(ftruncate(fd, 5));
    CHECK_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL));
    CHECK_ERRNO(ftruncate(fd, 6), EPERM);
    CHECK_ERRNO(fallocate(fd, 0, 0, 6), EPERM);
    CHECK_ERRNO(pwrite(fd, "x", 1, 5), EPERM);
    CHECK_EQ(pwrite(fd, "x", 1, 4), 1);
    CHECK_EQ(fcntl(fd, F_GET_SEALS), F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EPERM);
}

TEST(the_write_seal_excludes_writable_shared_mappings)
{
    int fd = make_sealable();
    char *mapping = map_file(fd, 4, PROT_WRITE, MAP_SHARED);
    CHECK_ERRNO(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
    CHECK_OK(munmap(mapping, 4));
    CHECK_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
    CHECK_ERRNO(pwrite(fd, "x", 1, 0), EPERM);
    CHECK_ERRNO(mmap(NULL, 4, PROT_WRITE, MAP_SHARED, fd, 0), EPERM);
    CHECK_STR(map_file(fd, 4, PROT_READ | PROT_WRITE, MAP_PRIVATE), "text");
}

TEST(the_future_write_seal_spares_existing_mappings)
{
    int fd = make_sealable();
    char *before = map_file(fd, 4, PROT_WRITE, MAP_SHARED);
    CHECK_OK(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
    char *after = map_file(fd, 4, PROT_READ, MAP_SHARED);
    before[0] = 'n';
    CHECK_STR(after, "next");
    CHECK_ERRNO(mprotect(after, 4, PROT_WRITE), EACCES);
    CHECK_ERRNO(pwrite(fd, "x", 1, 0), EPERM);
}

TEST(a_large_allocation_is_made_whole)
{
    int fd = (int)CHECK_OK(memfd_create("large", 0));
    CHECK_OK(fallocate(fd, 0, PAGE_BYTES, 40 * MIB));
    CHECK_EQ(fd_status(fd).st_size, 40 * MIB + PAGE_BYTES);
    CHECK(fd_status(fd).st_blocks * 512 >= (long)(40 * MIB));
}
