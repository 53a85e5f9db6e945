#include "sentry/kernel/service.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/channel.h"
#include "sentry/kernel/cache_policy.h"

static struct list channels = LIST_INIT(channels);

static void on_ready(struct loop_watch *watch, uint32_t events)
{
    struct service_channel *channel = container_of(watch, struct service_channel, watch);
    stub_cache_invalidate_all();
    channel->service->ready(channel, events);
}

static unsigned count_channels(const struct service *service)
{
    unsigned count = 0;
    list_for_each (channel, &channels, struct service_channel, link)
        count += channel->service == service;
    return count;
}

static int add_channel(const struct service *service, int socket)
{
    if (!service)
        return -ENOSYS;
    if (count_channels(service) >= service->max_channels)
        return -EBUSY;
    struct service_channel *channel = memory_alloc(service->size);
    if (!channel)
        return -ENOMEM;
    *channel = (struct service_channel){.watch = {socket, on_ready}, .service = service};
    if (loop_add(&channel->watch, EPOLLIN)) {
        memory_free(channel);
        return -ENOMEM;
    }
    list_append(&channels, &channel->link);
    return 0;
}

void service_accept(const struct service *service, int socket)
{
    if (socket < 0 || fcntl(socket, F_SETFL, O_NONBLOCK)) {
        fd_close(&socket);
        return;
    }
    int err = add_channel(service, socket);
    const struct channel_greeting greeting = {-err, service ? service->version : 0};
    fd_send(socket, &greeting, sizeof(greeting), -1);
    if (err)
        fd_close(&socket);
}

void service_close(struct service_channel *channel)
{
    list_remove(&channel->link);
    channel->service->release(channel);
    loop_remove(&channel->watch);
    fd_close(&channel->watch.fd);
    memory_free(channel);
}

void service_close_others(const struct service_channel *spared)
{
    list_for_each_safe (channel, &channels, struct service_channel, link)
        if (channel != spared)
            service_close(channel);
}
