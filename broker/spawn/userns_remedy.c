#include "broker/spawn/userns_remedy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/helper_programs.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-./"

static bool is_restricted_by_apparmor(const char *label)
{
    char setting[8];
    if (strstr(label, "unprivileged_userns"))
        return true;
    return (!*label || !strcmp(label, "unconfined")) &&
           fd_read_text(AT_FDCWD, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", setting,
                        sizeof(setting)) > 0 &&
           setting[0] == '1';
}

/* Appends a word, quoted so that the command can be pasted into a shell. */
static void append_word(struct buffer *text, const char *word)
{
    const char *quote = word[strspn(word, PLAIN_CHARACTERS)] ? "'" : "";
    buffer_printf(text, "%s", quote);
    for (; *word; word++)
        buffer_printf(text, *word == '\'' ? "'\\%c'" : "%c", *word);
    buffer_printf(text, "%s", quote);
}

static void advise_profile(struct buffer *text)
{
    char own[PATH_MAX], helper[PATH_MAX];
    struct error ignored;
    buffer_printf(text,
                  "AppArmor grants user namespaces only to programs with a profile; install csbx's with ");
    if (helpers_own_path(own, &ignored) || helpers_find("csbx-apparmor", helper, &ignored)) {
        buffer_printf(text, "`sudo make install` or its package, and run the installed csbx");
        return;
    }
    buffer_printf(text, "`sudo ");
    append_word(text, helper);
    buffer_printf(text, " install ");
    append_word(text, own);
    buffer_printf(text, "`");
}

const char *userns_remedy(int code)
{
    static struct buffer text = {.limit = MIB};
    char label[256];
    if (fd_read_text(AT_FDCWD, "/proc/self/attr/apparmor/current", label, sizeof(label)) < 0)
        label[0] = '\0';
    label[strcspn(label, "\n")] = '\0';
    bool denied = code == EPERM || code == EACCES, confined = strstr(label, "(enforce)");

    buffer_truncate(&text, 0);
    if (denied && is_restricted_by_apparmor(label)) {
        advise_profile(&text);
        return buffer_text(&text);
    }
    if (denied && (confined || prctl(PR_GET_SECCOMP) > 0))
        buffer_printf(&text,
                      "in a container, use the flags in the manual's in-container.md, since csbx runs under "
                      "%s%s; otherwise ",
                      confined ? "the AppArmor profile " : "a seccomp filter", confined ? label : "");
    buffer_printf(&text, "check the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone");
    return buffer_text(&text);
}

int error_user_namespace(struct error *error, int code)
{
    return error_system(error, code, "cannot create a user namespace (%s)", userns_remedy(code));
}
