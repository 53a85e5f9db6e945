#include "sentry/fs/hostfs/hidden.h"

static uint32_t hidden_device;
static uint64_t hidden_number;

void hostfs_hide(dev_t device, ino_t number)
{
    hidden_device = (uint32_t)device;
    hidden_number = number;
}

bool hostfs_is_hidden(uint32_t device, uint64_t number)
{
    return number == hidden_number && number && device == hidden_device;
}
