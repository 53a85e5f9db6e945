/* NUMA memory policies. The tests name only node 0, which every machine has. */
#include <linux/mempolicy.h>

#include "tests/abi/support.h"

#define BITS 1025

static unsigned long first_node[BITS / 64 + 1] = {1};

static int policy_at(const void *address, unsigned long *nodes)
{
    int mode = -1;
    CHECK_OK(syscall(SYS_get_mempolicy, &mode, nodes, BITS, address, address ? MPOL_F_ADDR : 0L));
    return mode;
}

static char *map_pages(size_t count)
{
    char *pages = mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

TEST(a_threads_policy_is_kept_and_inherited)
{
    unsigned long nodes[ARRAY_SIZE(first_node)] = {7};
    CHECK_EQ(policy_at(NULL, nodes), MPOL_DEFAULT);
    CHECK_EQ(nodes[0], 0);
    CHECK_OK(syscall(SYS_set_mempolicy, MPOL_BIND | MPOL_F_STATIC_NODES, first_node, BITS));
    IN_CHILD(CHECK_EQ(policy_at(NULL, nodes), MPOL_BIND | MPOL_F_STATIC_NODES); CHECK_EQ(nodes[0], 1));
    CHECK_OK(syscall(SYS_get_mempolicy, NULL, nodes, BITS, NULL, MPOL_F_MEMS_ALLOWED));
    CHECK(nodes[0] & 1);
}

TEST(malformed_policies_are_refused)
{
    unsigned long last_node[ARRAY_SIZE(first_node)] = {[15] = 1UL << 63};
    CHECK_ERRNO(syscall(SYS_set_mempolicy, 99, first_node, BITS), EINVAL);
    CHECK_ERRNO(syscall(SYS_set_mempolicy, MPOL_DEFAULT, first_node, BITS), EINVAL);
    CHECK_ERRNO(syscall(SYS_set_mempolicy, MPOL_BIND, NULL, 0L), EINVAL);
    CHECK_ERRNO(syscall(SYS_set_mempolicy, MPOL_BIND, last_node, BITS), EINVAL);
    CHECK_ERRNO(syscall(SYS_set_mempolicy, MPOL_BIND, bad_address, BITS), EFAULT);
    CHECK_ERRNO(syscall(SYS_get_mempolicy, NULL, NULL, 0L, NULL, MPOL_F_NODE), EINVAL);
    CHECK_ERRNO(syscall(SYS_get_mempolicy, NULL, NULL, 0L, bad_address, MPOL_F_ADDR), EFAULT);
}

TEST(mbind_sets_the_policy_of_mapped_ranges_without_number)
{
    char *pages = map_pages(1000);
    CHECK_ERRNO(syscall(SYS_mbind, pages + 1, 1L, MPOL_BIND, first_node, BITS, 0L), EINVAL);
    for (char *page = pages; page < pages + 1000 * PAGE_BYTES; page += 2 * PAGE_BYTES) {
        CHECK_OK(syscall(SYS_mbind, page, 1L, MPOL_INTERLEAVE, first_node, BITS, 0L));
        CHECK_EQ(policy_at(page, NULL), MPOL_INTERLEAVE);
        CHECK_EQ(policy_at(page + PAGE_BYTES, NULL), MPOL_DEFAULT);
    }
    CHECK_OK(munmap(pages + PAGE_BYTES, PAGE_BYTES));
    CHECK_ERRNO(syscall(SYS_mbind, pages, 3 * PAGE_BYTES, MPOL_BIND, first_node, BITS, 0L), EFAULT);
}

TEST(pages_are_found_on_their_node_and_stay_there)
{
    char *page = map_pages(1);
    void *pages[] = {page, bad_address};
    int status[] = {-1, -1};
    *page = 1;
    CHECK_OK(syscall(SYS_move_pages, 0L, 2L, pages, (int[]){0, 0}, status, MPOL_MF_MOVE));
    CHECK_EQ(status[0], 0);
    CHECK_EQ(status[1], -EFAULT);
    CHECK_ERRNO(syscall(SYS_move_pages, 0L, 1L, pages, (int[]){1023}, status, 0L), ENODEV);
    CHECK_ERRNO(syscall(SYS_move_pages, MISSING_PID, 1L, pages, NULL, status, 0L), ESRCH);
    CHECK_EQ(syscall(SYS_migrate_pages, 0L, BITS, first_node, first_node), 0);
}
