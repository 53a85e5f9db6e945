/* What a broken csbx-proxy can send the broker. An input is one report. */
#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/log.h"
#include "broker/proxy/reports.h"
#include "tests/fuzz/support/target.h"

static int ends[2];

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    log_redirect(-1);
    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size || fd_send(ends[0], data, size, -1))
        return 0;
    int err = proxy_reports_take(ends[1]);
    REQUIRE((!err || err == -EBADMSG) && proxy_reports_take(ends[1]) == -EAGAIN);
    return 0;
}
