#include "runtime/sandbox/spawn.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper_programs.h"
#include "base/memory.h"
#include "base/path.h"
#include "runtime/sandbox/settings.h"

#define ORDER_FD 3

/* A refusal, told from the order that it replaces by a first byte that no JSON has. */
struct refusal {
    char mark;
    struct error error;
};

int spawn_order_read(struct spawn_order *order, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    int err = lseek(ORDER_FD, 0, SEEK_SET) || fcntl(ORDER_FD, F_SETFD, FD_CLOEXEC)
                  ? -errno
                  : buffer_read_fd(&text, ORDER_FD);
    if (err)
        return error_system(error, -err, SPAWN_OPTION);
    if (json_parse(&order->document, buffer_text(&text), text.size, error))
        return error_prefix(error, SPAWN_OPTION);
    struct json top = json_require(json_root(&order->document));
    order->timeout = json_signed(json_member(top, "timeout"), 0, TIME_NEVER);
    order->labels = sandbox_labels_decode(top);
    return json_result(&order->document);
}

void spawn_order_free(struct spawn_order *order)
{
    memory_free(order->labels.items);
    json_free(&order->document);
}

void spawn_order_refuse(const struct error *error)
{
    const struct refusal refusal = {.error = *error};
    if (!lseek(ORDER_FD, 0, SEEK_SET))
        fd_write_all(ORDER_FD, &refusal, sizeof(refusal));
}

/* Returns a memfd above the descriptors that the child is given, or -errno. */
static int create_memfd(const char *name)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);
    return fd < 0 ? -errno : (int)errno_result(fcntl(fd, F_DUPFD_CLOEXEC, ORDER_FD + 1));
}

static int write_order(const struct sandbox_spawn_request *request)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_object(&writer, NULL);
    json_put_signed(&writer, "timeout", MAX(request->timeout, 0));
    sandbox_labels_encode(request->labels, &writer);
    json_close_object(&writer);
    AUTO_CLOSE int fd = json_writer_finish(&writer) ?: create_memfd("csbx-order");
    return fd < 0 ? fd : fd_write_all(fd, text.data, text.size) ?: fd_take(&fd);
}

/* The caller is a helper of csbx: beside it in a build, and in ../libexec/csbx once installed. */
static int find_csbx(char path[PATH_MAX], struct error *error)
{
    char directory[PATH_MAX];
    if (helpers_own_path(directory, error))
        return -error->code;
    *strrchr(directory, '/') = '\0';
    if (access(path_join(directory, "csbx", path), X_OK))
        path_join(directory, "../../bin/csbx", path);
    return 0;
}

static void add_words(struct buffer *list, const char *const *words)
{
    for (; words && *words; words++)
        buffer_append(list, (const void *)words, sizeof(*words));
}

/* Returns the child's pid or -errno. */
static pid_t start(const char *program, char **words, int order, int messages)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t child = 0;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0)
                   ?: posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO)
                   ?: posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO)
                   ?: posix_spawn_file_actions_adddup2(&actions, order, ORDER_FD)
                   ?: posix_spawn_file_actions_addclosefrom_np(&actions, ORDER_FD + 1)
                   ?: posix_spawn(&child, program, &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code ? -code : child;
}

/* A global flag is refused before `up` has seen its order, and then only standard error says why. */
static int explain_failure(int status, int order, int messages, struct error *error)
{
    struct refusal refusal;
    char text[sizeof(error->text)] = "";
    if (pread(order, &refusal, sizeof(refusal), 0) == sizeof(refusal) && !refusal.mark &&
        refusal.error.code > 0) {
        *error = refusal.error;
        error_validate(error);
        return -error->code;
    }
    if (WIFSIGNALED(status) || pread(messages, text, sizeof(text) - 1, 0) <= 0)
        return error_set(error, ECHILD, "csbx up ended with status %d", exit_status_of(status));
    return error_set(error, EINVAL, "%.*s", (int)strcspn(text, "\n"), text);
}

int sandbox_spawn(const struct sandbox_place *place, const char *name,
                  const struct sandbox_spawn_request *request, struct error *error)
{
    char found[PATH_MAX];
    if (sandbox_check_name(name, error) || sandbox_labels_check(request->labels, error) ||
        (!request->program && find_csbx(found, error)))
        return -error->code;
    const char *program = request->program ?: found;
    AUTO_BUFFER struct buffer words = BUFFER_INIT(16 * MIB);
    add_words(&words, (const char *[]){"csbx", NULL});
    add_words(&words, request->flags);
    add_words(&words, (const char *[]){"--root", place->root, "up", SPAWN_OPTION, name, NULL});
    add_words(&words, request->options);
    buffer_extend(&words, sizeof(char *));

    AUTO_CLOSE int order = words.failed ? -ENOMEM : write_order(request);
    AUTO_CLOSE int messages = order < 0 ? order : create_memfd("csbx-messages");
    pid_t child = messages < 0 ? messages : start(program, (char **)(void *)words.data, order, messages);
    int status;
    if (child < 0)
        return error_set(error, child == -ENOENT ? ENOEXEC : -child, "cannot run %s: %s", program,
                         strerror(-child));
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_system(error, errno, "cannot wait for csbx up");
    if (!status && request->warnings && !lseek(messages, 0, SEEK_SET))
        buffer_read_fd(request->warnings, messages);
    return status ? explain_failure(status, order, messages, error) : 0;
}
