/* Mappings of files. */
#include "tests/abi/support.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

static void poke(volatile char *address)
{
    *address = 1;
}

TEST(a_shared_mapping_is_coherent_with_read_and_write)
{
    int fd = make_file("file", "abcd");
    char *first = map_file(fd, 4, READ_WRITE, MAP_SHARED);
    char *second = map_file(open_path("file", O_RDONLY), 4, PROT_READ, MAP_SHARED);
    first[0] = 'A';
    CHECK_EQ(pwrite(fd, "De", 2, 3), 2);
    IN_CHILD(first[1] = 'B');
    CHECK_STR(contents("file"), "ABcDe");
    CHECK_STR(second, "ABcDe");
    CHECK_OK(msync(first, 4, MS_SYNC));
}

TEST(a_private_mapping_never_reaches_the_file)
{
    make_file("file", "abcd");
    char *mapping = map_file(open_path("file", O_RDONLY), 4, READ_WRITE, MAP_PRIVATE);
    mapping[0] = 'A';
    CHECK_STR(mapping, "Abcd");
    CHECK_STR(contents("file"), "abcd");
    CHECK_OK(madvise(mapping, 4, MADV_DONTNEED));
    CHECK_STR(mapping, "abcd");
}

TEST(a_mapping_outlives_its_descriptor_and_name)
{
    int fd = make_file("file", "abcd");
    char *mapping = map_file(fd, 4, READ_WRITE, MAP_SHARED);
    CHECK_OK(close(fd));
    mapping[0] = 'A';
    CHECK_STR(contents("file"), "Abcd");
    CHECK_OK(unlink("file"));
    make_file("file", "other");
    CHECK_STR(mapping, "Abcd");
}

TEST(a_page_past_the_end_faults_until_the_file_grows)
{
    int fd = make_file("file", "abcd");
    char *mapping = map_file(fd, 2 * PAGE_BYTES, READ_WRITE, MAP_SHARED);
    CHECK_EQ(outcome(SPAWN(poke(mapping + PAGE_BYTES))), KILLED_BY(SIGBUS));
    CHECK_EQ(pwrite(fd, "grown", 5, PAGE_BYTES), 5);
    CHECK_STR(mapping + PAGE_BYTES, "grown");
    CHECK_OK(ftruncate(fd, 2));
    CHECK_STR(mapping, "ab");
    CHECK_EQ(outcome(SPAWN(poke(mapping + PAGE_BYTES))), KILLED_BY(SIGBUS));
}

TEST(a_read_only_descriptor_never_gives_a_writable_shared_mapping)
{
    int writable = make_file("file", "abcd");
    map_file(writable, 4, READ_WRITE, MAP_SHARED);
    int fd = dup2(open_path("file", O_RDONLY), writable);
    CHECK_ERRNO(mmap(NULL, 4, READ_WRITE, MAP_SHARED, fd, 0), EACCES);
    char *mapping = map_file(fd, 4, PROT_READ, MAP_SHARED);
    CHECK_ERRNO(mprotect(mapping, 4, READ_WRITE), EACCES);
    CHECK_EQ(outcome(SPAWN(poke(mapping))), KILLED_BY(SIGSEGV));
    CHECK_OK(mprotect(map_file(fd, 4, PROT_READ, MAP_PRIVATE), 4, READ_WRITE));
}

TEST(a_writable_descriptor_lets_a_mapping_become_writable)
{
    char *mapping = map_file(make_file("file", "abcd"), 4, PROT_NONE, MAP_SHARED);
    CHECK_OK(mprotect(mapping, 4, READ_WRITE));
    mapping[0] = 'A';
    CHECK_STR(contents("file"), "Abcd");
}

TEST(mmap_refuses_bad_descriptors_and_arguments)
{
    int fd = make_file("file", "abcd");
    CHECK_ERRNO(mmap(NULL, 4, PROT_READ, MAP_PRIVATE, open_path("file", O_WRONLY), 0), EACCES);
    CHECK_ERRNO(mmap(NULL, 4, PROT_READ, MAP_PRIVATE, open_path(".", O_RDONLY), 0), ENODEV);
    CHECK_ERRNO(mmap(NULL, 4, PROT_READ, MAP_PRIVATE, make_pipe(0).reader, 0), ENODEV);
    CHECK_ERRNO(syscall(SYS_mmap, NULL, 4L, PROT_READ, MAP_PRIVATE, fd, 1L), EINVAL);
    CHECK_ERRNO(mmap(NULL, 0, PROT_READ, MAP_PRIVATE, fd, 0), EINVAL);
    CHECK_ERRNO(mmap(NULL, 4, PROT_READ, 0, fd, 0), EINVAL);
    char *mapping = map_file(fd, 4, PROT_READ, MAP_PRIVATE);
    CHECK_ERRNO(mmap(mapping, 4, PROT_READ, MAP_PRIVATE | MAP_FIXED_NOREPLACE, fd, 0), EEXIST);
    CHECK_OK(close(fd));
    CHECK_ERRNO(mmap(NULL, 4, PROT_READ, MAP_PRIVATE, fd, 0), EBADF);
}

TEST(a_mapping_takes_an_offset_and_can_be_moved_and_grown)
{
    int fd = make_file("file", "zero");
    CHECK_EQ(pwrite(fd, "one", 3, PAGE_BYTES), 3);
    CHECK_EQ(pwrite(fd, "two", 3, 2 * PAGE_BYTES), 3);
    char *place = shared_memory(PAGE_BYTES);
    CHECK_EQ(mmap(place, PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, fd, PAGE_BYTES), place);
    CHECK_STR(place, "one");
    place = mremap(place, PAGE_BYTES, 2 * PAGE_BYTES, MREMAP_MAYMOVE);
    CHECK_OK(place);
    CHECK_STR(place + PAGE_BYTES, "two");
}

TEST(a_mapping_serves_as_the_buffer_of_its_own_file)
{
    int fd = make_file("file", "abcdef");
    char *mapping = map_file(fd, 6, READ_WRITE, MAP_SHARED);
    CHECK_EQ(pwrite(fd, mapping, 2, 6), 2);
    CHECK_EQ(pread(fd, mapping, 2, 4), 2);
    CHECK_STR(contents("file"), "efcdefab");
}

static void map_at_number(int number)
{
    char name[16];
    snprintf(name, sizeof(name), "%d", number);
    int fd = make_file(name, name);
    CHECK_EQ(dup2(fd, number), number);
    CHECK_STR(map_file(number, 9, PROT_READ, MAP_SHARED), name);
}

TEST(a_descriptor_of_any_number_maps_its_own_file)
{
    for (int number = 250; number <= 260; number++)
        map_at_number(number);
    map_at_number(900);
    map_at_number(0);
}

static void map_own_file_repeatedly(void)
{
    char name[16];
    snprintf(name, sizeof(name), "%d", gettid());
    make_file(name, name);
    for (int i = 0; i < 200; i++) {
        int fd = open_path(name, O_RDONLY);
        char *mapping = map_file(fd, 9, PROT_READ, MAP_PRIVATE);
        CHECK_OK(close(fd));
        CHECK_STR(mapping, name);
        CHECK_OK(munmap(mapping, 9));
    }
}

TEST(threads_mapping_at_once_each_get_their_own_file)
{
    pthread_t threads[4];
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        threads[i] = start_thread(map_own_file_repeatedly);
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        join_thread(threads[i]);
}
