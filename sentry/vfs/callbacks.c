#include "sentry/vfs/callbacks.h"

static struct vfs_callbacks installed;
const struct vfs_callbacks *const vfs_callbacks = &installed;

void vfs_callbacks_install(const struct vfs_callbacks *callbacks)
{
    installed = *callbacks;
}
