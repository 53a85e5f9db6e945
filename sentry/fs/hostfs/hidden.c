#include "sentry/fs/hostfs/hidden.h"

static uint32_t hidden_device;
static uint64_t hidden_number;
static const struct guarded_file *guarded;
static size_t guarded_count;

void hostfs_hide(dev_t device, ino_t number)
{
    hidden_device = (uint32_t)device;
    hidden_number = number;
}

bool hostfs_is_hidden(uint32_t device, uint64_t number)
{
    return number == hidden_number && number && device == hidden_device;
}

void hostfs_guard(const struct guarded_file *files, size_t count)
{
    guarded = files;
    guarded_count = count;
}

bool hostfs_is_guarded(uint32_t device, uint64_t number, enum guard_kind kind)
{
    for (size_t i = 0; i < guarded_count; i++)
        if (guarded[i].number == number && guarded[i].device == device && guarded[i].kind == kind)
            return true;
    return false;
}
