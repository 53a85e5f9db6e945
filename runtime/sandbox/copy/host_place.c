#include "runtime/sandbox/copy/host_place.h"

#include <errno.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/same_file.h"
#include "base/text.h"
#include "runtime/sandbox/sandbox.h"

#define MAX_SYMLINKS 40

void host_place_close(struct host_place *place)
{
    fd_close(&place->directory);
}

int host_directory_open(int top, const char *path, size_t length)
{
    char text[PATH_MAX];
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    snprintf(text, sizeof(text), "%.*s", length ? (int)length : 1, length ? path : ".");
    return (int)errno_result(syscall(SYS_openat2, top, text, &how, sizeof(how)));
}

static int enter(struct host_place *place, const char *name)
{
    int inner = openat(place->directory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (inner < 0)
        return -errno;
    fd_close(&place->directory);
    place->directory = inner;
    return 0;
}

/* The source of a --rw mount that is `directory` or lies above it, by whatever name; or NULL. */
static const char *find_writable_holder(int directory, const struct sandbox *sandbox)
{
    const struct sandbox_settings *settings = &sandbox->settings;
    struct stat here, below = {0}, source;
    AUTO_CLOSE int at = openat(directory, ".", O_PATH | O_CLOEXEC);
    for (; !fstat(at, &here) && !same_file(&here, &below); below = here) {
        for (size_t i = 0; i < settings->mount_count; i++) {
            const struct policy_mount *mount = &settings->mounts[i];
            if (mount->kind == POLICY_READ_WRITE && !stat(mount->source, &source) &&
                same_file(&source, &here))
                return mount->source;
        }
        AUTO_CLOSE int left = at;
        at = openat(left, "..", O_PATH | O_CLOEXEC);
    }
    return NULL;
}

static int refuse_planted_link(const struct host_place *place, const char *path,
                               const struct sandbox *sandbox, struct error *error)
{
    const char *holder = find_writable_holder(place->directory, sandbox);
    if (!holder)
        return 0;
    return error_set(error, ELOOP,
                     "%s: the symbolic link %s is not followed, since the sandbox can write in %s; name the "
                     "real place",
                     TEXT_SHOW(path), TEXT_SHOW(place->name), holder);
}

int host_place_find(struct host_place *place, const char *path, bool follow, const struct sandbox *sandbox,
                    struct error *error)
{
    char text[PATH_MAX], target[PATH_MAX];
    const char *rest = text;
    int links = 0;
    int err = !*path ? -ENOENT : snprintf(text, sizeof(text), "%s", path) < PATH_MAX ? 0 : -ENAMETOOLONG;
    place->directory = AT_FDCWD;
    for (bool starts = true; !err; starts = rest == text) {
        if (starts && (err = enter(place, *rest == '/' ? "/" : ".")))
            break;
        rest += strspn(rest, "/");
        size_t length = strcspn(rest, "/");
        if (length > NAME_MAX) {
            err = -ENAMETOOLONG;
            break;
        }
        snprintf(place->name, sizeof(place->name), "%.*s", length ? (int)length : 1, length ? rest : ".");
        rest += length;
        if (!*rest && !follow && strcmp(place->name, "..") != 0)
            return 0;

        ssize_t size = readlinkat(place->directory, place->name, target, sizeof(target));
        if (size < 0 && !*rest && strcmp(place->name, "..") != 0)
            return 0;
        if (size < 0) {
            err = enter(place, place->name);
        } else if (refuse_planted_link(place, path, sandbox, error)) {
            return -error->code;
        } else if (++links > MAX_SYMLINKS || (size_t)size + strlen(rest) >= PATH_MAX) {
            err = -ELOOP;
        } else {
            memmove(text + size, rest, strlen(rest) + 1);
            rest = memcpy(text, target, (size_t)size);
        }
    }
    return error_system(error, -err, "%s", TEXT_SHOW(path));
}
