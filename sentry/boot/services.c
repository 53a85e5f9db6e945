#include "sentry/boot/services.h"

#include "protocol/channel.h"
#include "sentry/boot/rollback.h"
#include "sentry/fs/changes/live.h"
#include "sentry/fs/file_service/file_service.h"
#include "sentry/fs/snapshot/capture.h"
#include "sentry/kernel/service.h"

static const struct service *const services[CHANNEL_KINDS] = {
    [CHANNEL_FILES] = &file_service,
    [CHANNEL_CHANGES] = &changes_service,
    [CHANNEL_SNAPSHOT] = &capture_service,
    [CHANNEL_ROLLBACK] = &rollback_service,
};

void services_accept(int kind, int socket)
{
    service_accept(kind >= 0 && kind < CHANNEL_KINDS ? services[kind] : NULL, socket);
}
