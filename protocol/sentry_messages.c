#include "protocol/sentry_messages.h"

#include "base/fd.h"

void sentry_report_failure(int broker, int code, const char *what)
{
    struct sentry_message message = {.type = MESSAGE_FAILED};
    error_system(&message.error, code, "%s", what);
    fd_send(broker, &message, sizeof(message), -1);
    /* An exit before the broker's first message would kill the spawner while the broker is setting it up. */
    fd_receive(broker, &message, sizeof(message), NULL);
}
