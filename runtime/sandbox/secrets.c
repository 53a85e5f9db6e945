#include "runtime/container/secrets.h"

#include <errno.h>

#include "base/fd.h"
#include "runtime/sandbox/network.h"

int sandbox_rotate_secrets(const struct sandbox *sandbox, const struct policy_list *rules,
                           struct error *error)
{
    CLEANUP(secrets_free) struct secrets secrets = {0};
    AUTO_BUFFER struct buffer shown = BUFFER_INIT(SECRETS_MAX_SHOWN_BYTES);
    AUTO_CLOSE int control = sandbox_connect(sandbox, error);
    int err = control < 0 ? control : state_read(&sandbox->container.state, STATE_SHOWN, &shown, error);
    if (err == -ENOENT)
        return error_set(error, ENOENT, "--secret: the sandbox has no secrets, and a rotation adds none");
    return err ?: secrets_read(rules, &shown, &secrets, error) ?: secrets_deliver(&secrets, control, error);
}
