#include "runtime/broker/network.h"

#include <errno.h>

int broker_network_start(int channel, const struct sentry_setup *setup, struct error *error)
{
    if (setup->options.network > NETWORK_NONE || setup->options.host_sockets)
        return error_set(error, EOPNOTSUPP, "there is no outward link: a container has loopback alone");
    return 0;
}
