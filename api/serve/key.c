#include "api/serve/key.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/serve/access.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/whole_file.h"
#include "runtime/container/store.h"

#define PREFIX "e2b_"
#define GENERATED_DIGITS 40
#define MIN_EXPOSED_LENGTH 20

static bool sdks_accept(const char *key)
{
    if (strncmp(key, PREFIX, strlen(PREFIX)) != 0)
        return false;
    key += strlen(PREFIX);
    return *key && !key[strspn(key, "0123456789abcdef")];
}

static int take_given(char *given, bool on_loopback, struct error *error)
{
    size_t length = 0;
    while (given[length] > ' ' && given[length] <= '~')
        length++;
    if (!length || given[length] || length >= sizeof(server.key))
        return error_set(
            error, EINVAL,
            KEY_VARIABLE
            " must be 1 to %zu printable characters without a space; unset it to have one generated",
            sizeof(server.key) - 1);
    if (!on_loopback && length < MIN_EXPOSED_LENGTH)
        return error_set(error, EINVAL,
                         KEY_VARIABLE " needs at least %d characters for a server that is not on loopback",
                         MIN_EXPOSED_LENGTH);
    if (!sdks_accept(given))
        log_warning(KEY_VARIABLE " is not " PREFIX
                                 " and hexadecimal digits, so the SDKs need E2B_VALIDATE_API_KEY=false");
    memcpy(server.key, given, length + 1);
    unsetenv(KEY_VARIABLE);
    explicit_bzero(given, length);
    return 1;
}

int key_choose(bool keeps, bool on_loopback, struct error *error)
{
    char *given = getenv(KEY_VARIABLE);
    if (given)
        return take_given(given, on_loopback, error);
    AUTO_CLOSE int directory = keeps ? store_open(server.launch.place.store, "keys", true, error) : -1;
    if (keeps && directory < 0)
        return directory;
    if (keeps &&
        fd_read_text(directory, server.address, server.key, sizeof(server.key)) ==
            strlen(PREFIX) + GENERATED_DIGITS &&
        sdks_accept(server.key))
        return 0;
    access_make_secret(stpcpy(server.key, PREFIX), GENERATED_DIGITS + 1);
    int err = keeps ? whole_file_replace(directory, server.address, server.key, strlen(server.key), 0600) : 0;
    return err ? error_system(error, -err, "cannot keep the key in %s/keys", server.launch.place.store) : 0;
}
