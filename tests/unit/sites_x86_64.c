/* Call sites are rewritten in this process, and then run. */
#include "sentry/arch/sites.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/check.h"

#define CODE_BYTES MIB
#define ARENA_BYTES (GIB + CODE_BYTES + SITES_REGION_BYTES)
#define NUMBER SYS_getpid
#define MOVE 0xb8, NUMBER, 0, 0, 0
#define CALL 0x0f, 0x05
/* setb %al; ret */
#define RETURN_BELOW 0x0f, 0x92, 0xc0, 0xc3

/* Each is a function whose site is five bytes in. Those that compare return whether rax was below 4096. */
struct form {
    uint8_t code[24];
    unsigned moved_bytes;
};
static const struct form wide = {{MOVE, CALL, 0x48, 0x3d, 0, 0x10, 0, 0, RETURN_BELOW}, 6},
                         narrow = {{MOVE, CALL, 0x3d, 0, 0x10, 0, 0, RETURN_BELOW}, 5},
                         plain = {{MOVE, CALL, 0xc3}, 0};

/* Stands in for the stub. It answers with `stub_answer`, or if that is zero has the plain call made. */
__attribute__((used)) static volatile long stub_answer, stub_visits;
void stand_in(void);
__asm__(".text\n"
        "stand_in:\n"
        "    incq stub_visits(%rip)\n"
        "    cmpq $0, stub_answer(%rip)\n"
        "    je 1f\n"
        "    mov stub_answer(%rip), %rax\n"
        "    add $2, %r11\n"
        "1:  jmp *%r11\n");

static struct sites sites;

static uint8_t *open_up(uint8_t *start, size_t size)
{
    CHECK_OK(mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC));
    return start;
}

/* Returns room for code, with a region far above or below it. */
static uint8_t *make_arena(bool region_above)
{
    uint8_t *low = mmap(NULL, ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(low != MAP_FAILED);
    uint8_t *high = low + GIB;
    sites = (struct sites){.regions = {(uintptr_t)open_up(region_above ? high : low, SITES_REGION_BYTES)}};
    return open_up(region_above ? low : high, CODE_BYTES);
}

static const struct site *rewrite(uint8_t *function, const struct form *form)
{
    uint8_t *site = (uint8_t *)memcpy(function, form->code, sizeof(form->code)) + 5;
    struct site_patch patch;
    if (!sites_plan(&sites, (uintptr_t)site, site - SITES_CONTEXT_BYTES, NUMBER, (uintptr_t)stand_in, &patch))
        return NULL;
    for (size_t i = 0; i < patch.count; i++)
        memcpy((void *)patch.words[i].address, &patch.words[i].value, sizeof(uint64_t));
    sites.items[sites.count] = patch.site;
    return &sites.items[sites.count++];
}

/* Calls `address` with this in rax. */
static long run(guest_address address, long rax)
{
    __asm__ volatile("sub $128, %%rsp; call *%1; add $128, %%rsp"
                     : "+a"(rax)
                     : "d"(address)
                     : "rcx", "r11", "memory");
    return rax;
}

static void check_runs(const struct site *site, const struct form *form)
{
    long visits = stub_visits;
    guest_address function = site->address - 5;
    for (stub_answer = 0; stub_answer < 9000; stub_answer += 3000) {
        long result = stub_answer ?: getpid(), got = run(function, -1);
        CHECK_EQ(form->moved_bytes ? (uint8_t)got : got, form->moved_bytes ? result < 4096 : result);
    }
    CHECK_EQ(stub_visits, visits + 3);
}

TEST(each_form_runs_through_the_stub_and_from_every_old_boundary)
{
    for (int above = 0; above < 2; above++) {
        uint8_t *code = make_arena(above);
        const struct form *forms[] = {&wide, &narrow, &plain};
        for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
            const struct site *site = rewrite(code + 64 * (i + 1), forms[i]);
            CHECK(site && site->moved_bytes == forms[i]->moved_bytes);
            check_runs(site, forms[i]);
            stub_answer = 0;
            if (forms[i] == &plain) {
                CHECK_EQ(run(site->address, SYS_getppid), getppid());
                continue;
            }
            CHECK_EQ((uint8_t)run(site->address + SITES_CALL_BYTES, 4095), 1);
            CHECK_EQ((uint8_t)run(site->address + SITES_CALL_BYTES, 4096), 0);
            CHECK_EQ((uint8_t)run(site->address, NUMBER), getpid() < 4096);
        }
    }
}

TEST(a_move_from_the_stack_still_happens_and_any_call_can_follow_it)
{
    /* push %rax; pop %rax; xor %eax, %eax; and then mov -8(%rsp), %rax. */
    static const struct form stacked = {{0x48, 0x8b, 0x44, 0x24, 0xf8, CALL, 0xc3}, 0};
    uint8_t *function = make_arena(true) + 64;
    memcpy(function - 4, (uint8_t[]){0x50, 0x58, 0x31, 0xc0}, 4);
    CHECK(rewrite(function, &stacked));
    long visits = stub_visits;
    CHECK_EQ(run((uintptr_t)function - 4, SYS_getppid), getppid());
    CHECK_EQ(stub_visits, visits + 1);
}

TEST(crowded_sites_keep_apart_until_there_are_too_many)
{
    static const size_t strides[] = {24, 257, 4096, 64 * KIB + 24};
    for (size_t i = 0; i < ARRAY_SIZE(strides); i++) {
        uint8_t *code = make_arena(i % 2);
        for (size_t n = 0; n < 2 * SITES_MAX && n * strides[i] < CODE_BYTES - PAGE_BYTES; n++)
            rewrite(code + 64 + n * strides[i], &wide);
        CHECK(sites.count > 6 && sites.count <= SITES_MAX);
        for (const struct site *site = sites.items; site < sites.items + sites.count; site++) {
            check_runs(site, &wide);
            CHECK(sites_find(&sites, site->trampoline) == site);
            CHECK(!site->moved || sites_find(&sites, site->moved) == site);
        }
    }
}

TEST(each_added_instruction_stands_for_one_of_the_program)
{
    uint8_t *code = make_arena(true);
    const struct site *compares = rewrite(code + 64, &wide), *moves = rewrite(code + 128, &plain);
    CHECK_EQ(site_origin(compares, compares->trampoline), compares->address);
    CHECK_EQ(site_origin(moves, moves->trampoline), moves->address - 5);
    for (const struct site *site = sites.items; site < sites.items + sites.count; site++) {
        const uint8_t *call = memmem((void *)site->trampoline, 32, (uint8_t[]){CALL}, 2);
        CHECK_EQ(site_origin(site, site->trampoline + 5), site->address);
        CHECK_EQ(site_origin(site, (uintptr_t)call), site->address);
        CHECK_EQ(site_origin(site, (uintptr_t)call + 2), site->address + 2);
        CHECK(!sites_find(&sites, site->address));
    }
    CHECK_EQ(site_origin(compares, compares->moved), compares->address + 2);
    CHECK_EQ(site_origin(compares, compares->moved + 6), compares->address + 8);
}

TEST(a_site_that_is_doubtful_or_out_of_reach_is_left_alone)
{
    uint8_t *code = make_arena(true);
    CHECK(!rewrite(code + 64, &(struct form){{0x90, 0x90, 0x90, 0x90, 0x90, CALL, 0xc3}, 0}));
    CHECK(!rewrite(code + 64, &(struct form){{0xb8, NUMBER + 1, 0, 0, 0, CALL, 0xc3}, 0}));
    CHECK(!rewrite(code + 64, &(struct form){{MOVE, 0x0f, 0x0b, 0xc3}, 0}));
    /* mov $NUMBER, %r8d */
    code[63] = 0x41;
    CHECK(!rewrite(code + 64, &plain));
    CHECK(!rewrite(code + PAGE_BYTES - 7, &wide));
    sites.regions[0] += GIB;
    CHECK(!rewrite(code + 128, &wide));
}
