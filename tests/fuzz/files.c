/*
 * The library's side of the file service, against a broken sentry. An input is a choice of call, and then the
 * replies: as they are, or built from a small alphabet so that most of them get past the decoder. A copy to
 * the host must leave all that lies beside its target alone.
 */
#include <ftw.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/sandbox/copy/filter.h"
#include "runtime/sandbox/copy/host_writer.h"
#include "runtime/sandbox/copy/tar_writer.h"
#include "runtime/sandbox/files/session.h"
#include "tests/fuzz/support/target.h"

#define PICK(input, choices) (choices)[reader_u8(input) % ARRAY_SIZE(choices)]

static char top[] = "/tmp/csbx-fuzz-XXXXXX";
static struct files_queue replies;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    REQUIRE(S_ISLNK(status->st_mode) || !(status->st_mode & (S_ISUID | S_ISGID)));
    REQUIRE(!S_ISCHR(status->st_mode) && !S_ISBLK(status->st_mode));
    return remove(path);
}

static void remove_top(void)
{
    nftw(top, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    REQUIRE(mkdtemp(top));
    AUTO_CLOSE int directory = open(top, O_PATH | O_CLOEXEC);
    REQUIRE(!mkdirat(directory, "outside", 0755) && !mknodat(directory, "outside/a", S_IFREG | 0644, 0));
    atexit(remove_top);
    return 0;
}

static void build_reply(struct reader *input)
{
    static const enum files_type types[] = {FILES_ENTRY,    FILES_END_DIRECTORY, FILES_DATA,
                                            FILES_END_FILE, FILES_PROBLEM,       FILES_DONE,
                                            FILES_EVENT,    FILES_ALIVE,         FILES_FAILED};
    static const char *const names[] = {
        "",   "a",  "b", "c", ".", "..", "a/b", "a/a", "../outside", "../outside/a", "../../outside",
        "/a", "b/a"};
    static const mode_t modes[] = {
        S_IFDIR | 02777, S_IFREG | 06755, S_IFLNK | 0777, S_IFIFO | 04644, S_IFCHR | 0666, S_IFSOCK, 0};
    struct files_message reply = {.type = PICK(input, types)};
    uint8_t bits = reader_u8(input);
    reply.flags = bits & (FILES_HARD_LINK | FILES_ON_HOST | FILES_KEEP);
    reply.error = bits & 1;
    reply.name = PICK(input, names);
    reply.text = PICK(input, names);
    reply.status.mode = PICK(input, modes);
    reply.number = reader_u8(input);
    reply.status.size = 8 * (uint64_t)reader_u8(input);
    const struct tar_extent extents[] = {{reply.number, reply.status.size / 4},
                                         {reply.status.size / 2, reply.number}};
    reply.data = extents;
    reply.size = (bits >> 1 & 3) * sizeof(*extents) / 2;
    files_queue_put(&replies, &reply);
}

static int get_into(struct files_session *session, struct tree_sink *sink, struct error *error)
{
    const struct copy_request request = {0};
    struct copy_filter filter = copy_filter_create(&request, "source", sink, NULL);
    return tree_get(session, (struct files_message){FILES_GET, FILES_CONTENTS, .name = "/"}, &filter.sink,
                    error);
}

static void copy_to_host(struct files_session *session, struct error *error)
{
    char target[PATH_MAX];
    struct stat before[2], after[2];
    AUTO_HOST_PLACE struct host_place place = {open(top, O_PATH | O_CLOEXEC), "target"};
    REQUIRE(!fstatat(place.directory, "outside", before, 0) &&
            !fstatat(place.directory, "outside/a", before + 1, 0));
    struct host_writer writer;
    host_writer_init(&writer, &place, "target");
    get_into(session, &writer.sink, error);
    host_writer_end(&writer);
    REQUIRE(!fstatat(place.directory, "outside", after, 0) &&
            !fstatat(place.directory, "outside/a", after + 1, 0));
    REQUIRE(!memcmp(before, after, sizeof(before)));
    snprintf(target, sizeof(target), "%s/target", top);
    nftw(target, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    REQUIRE(faccessat(place.directory, "target", F_OK, AT_SYMLINK_NOFOLLOW));
}

static void copy_to_tar(struct files_session *session, struct error *error)
{
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct tar_writer writer;
    tar_writer_init(&writer, nowhere, "top");
    tar_writer_end(&writer, get_into(session, &writer.sink, error), error);
}

static int check_entry(const struct files_entry *entry, void *session)
{
    struct reader xattrs = entry->xattrs;
    REQUIRE(tree_path_is_plain(entry->path) && strlen(entry->name) <= NAME_MAX);
    REQUIRE(*files_user_name(session, entry->status.uid));
    for (const char *name, *value; files_next_xattr(&xattrs, &name, &value);)
        REQUIRE(strlen(name) + strlen(value) < entry->xattrs.size);
    return 0;
}

static void list(struct files_session *session, struct error *error)
{
    session->accounts.loaded = true;
    files_list(session, "/", 2, check_entry, session, error);
}

static void find_user(struct files_session *session, struct error *error)
{
    AUTO_BUFFER struct buffer groups = BUFFER_INIT(KIB);
    accounts_find_user(session, "a:b", &groups, error);
}

static void watch(struct files_session *session, struct error *error)
{
    struct files_event event;
    while (!files_next_event(session, &event, error))
        REQUIRE(!strcmp(event.path, ".") || tree_path_is_plain(event.path));
}

static void read_and_write(struct files_session *session, struct error *error)
{
    char bytes[40] = {0};
    REQUIRE(files_read(session, 0, bytes, sizeof(bytes), error) <= (ssize_t)sizeof(bytes));
    if (!files_create(session, "/a", 0644, 0, error) && !files_write(session, bytes, sizeof(bytes), error))
        files_commit(session, NULL, error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const calls[])(struct files_session *, struct error *) = {
        copy_to_host, copy_to_tar, list, find_user, watch, read_and_write};
    struct reader input = READER_INIT(data, MIN(size, 32 * KIB));
    uint8_t choice = reader_u8(&input);
    size_t call = choice % 8 % ARRAY_SIZE(calls);
    int ends[2];
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    /* The copies take built replies only, since a raw one can promise a file of exabytes. */
    if (choice & 8 && call > 1) {
        REQUIRE(!fd_write_all(ends[1], input.data, input.size));
    } else {
        for (int count = 0; input.size && count < TARGET_MAX_STEPS; count++)
            build_reply(&input);
        REQUIRE(!files_queue_send(&replies, ends[1]));
    }
    shutdown(ends[1], SHUT_WR);
    AUTO_FILES struct files_session *session = files_session_create(ends[0]);
    calls[call](session, &(struct error){0});
    close(ends[1]);
    return 0;
}
