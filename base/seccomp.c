#include "base/seccomp.h"

#include <linux/filter.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"

int filter_load(const struct buffer *program, unsigned long flags)
{
    struct sock_fprog loaded = {(unsigned short)(program->size / sizeof(struct sock_filter)),
                                (void *)program->data};
    return (int)errno_result(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &loaded));
}
