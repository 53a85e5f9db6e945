#include "sentry/kernel/callbacks.h"

static struct kernel_callbacks installed;
const struct kernel_callbacks *const kernel_callbacks = &installed;

void kernel_callbacks_install(const struct kernel_callbacks *callbacks)
{
    installed = *callbacks;
}
