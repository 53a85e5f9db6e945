#include "broker/proxy/process.h"

#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/fork.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/mounts.h"
#include "base/waiting.h"
#include "broker/egress/gate.h"
#include "broker/proxy/reports.h"
#include "broker/results/outcome.h"
#include "policy/secret_rule.h"

#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define START_TIMEOUT (30 * SECOND)
#define REPORTS_PER_TURN 64
#define MAX_RULES_BYTES (16 * MIB)

static struct {
    struct loop_watch channel;
    const struct policy_list *secret_texts;
    struct secret_rule *secrets;
    struct buffer rules; /* as the proxy last got them */
    struct list waiters;
    bool running;
} proxy = {.waiters = LIST_INIT(proxy.waiters)};

static int send_file(enum proxy_order_kind kind, const struct buffer *text)
{
    AUTO_CLOSE int fd = memfd_create(PROXY_PROGRAM, MFD_CLOEXEC);
    if (fd < 0 || text->failed)
        return -ENOMEM;
    return fd_write_all(fd, text->data, text->size)
               ?: (int)errno_result(lseek(fd, 0, SEEK_SET))
               ?: fd_send(proxy.channel.fd, &(struct proxy_order){.kind = kind}, sizeof(struct proxy_order), fd);
}

/* Sends them unless the proxy has them already. Returns 0 or -errno. */
static int send_rules(const struct egress_rules *rules)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_RULES_BYTES);
    for (size_t i = 0; i < proxy.secret_texts->count; i++)
        buffer_printf(&text, "%s%c", proxy.secret_texts->items[i], '\0');
    for (const struct egress_layer *layer = rules->layers; layer < rules->layers + rules->layer_count;
         layer++) {
        buffer_append(&text, "", 1);
        for (size_t i = 0; i < layer->count; i++)
            if (layer->rules[i].glob)
                buffer_printf(&text, "%s%c", layer->rules[i].text, '\0');
    }
    if (!text.failed && text.size == proxy.rules.size &&
        !memcmp(buffer_text(&text), buffer_text(&proxy.rules), text.size))
        return 0;
    int err = send_file(PROXY_RULES, &text);
    if (!err) {
        struct buffer former = proxy.rules;
        proxy.rules = text;
        text = former;
    }
    return err;
}

/* Returns only after a failure, with the exit status. */
static int execute(const char *program, int channel)
{
    int kept[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, PROXY_CHANNEL};
    /* The standard descriptors are filled, so that a library's stray write reaches no connection. */
    int high = fcntl(channel, F_DUPFD, PROXY_CHANNEL + 1), null = open("/dev/null", O_RDWR);
    bool ready = high >= 0 && null >= 0;
    for (int fd = 0; ready && fd <= PROXY_CHANNEL; fd++)
        ready = dup2(fd == PROXY_CHANNEL ? high : null, fd) == fd;
    if (ready && !fd_close_others(kept, ARRAY_SIZE(kept)))
        execve(program, (char *[]){PROXY_PROGRAM, NULL}, (char *[]){NULL});
    return errno;
}

static int spawn(const char *program, struct error *error)
{
    int ends[2];
    if (access(program, X_OK) || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "cannot start %s", program);
    proxy.channel.fd = ends[0];
    AUTO_CLOSE int own = ends[1];
    pid_t pid = fork_with(NAMESPACES);
    if (!pid)
        _exit(execute(program, own));
    return pid < 0 ? error_system(error, errno, "cannot fork " PROXY_PROGRAM) : 0;
}

static int parse_secrets(const struct policy_list *texts, struct error *error)
{
    proxy.secret_texts = texts;
    proxy.secrets = memory_array(texts->count + 1, sizeof(*proxy.secrets));
    int err = proxy.secrets ? 0 : error_set(error, ENOMEM, "out of memory");
    for (size_t i = 0; !err && i < texts->count; i++)
        err = secret_rule_parse(texts->items[i], &proxy.secrets[i], error);
    return err;
}

int proxy_prepare(struct sandbox_setup *setup, struct buffer *kept, struct error *error)
{
    struct proxy_setup *own = &setup->proxy;
    CLEANUP(egress_rules_free) struct egress_rules rules = {0};
    if (!own->program)
        return 0;
    if (egress_rules_parse(&setup->policy->network, &rules, error) ||
        parse_secrets(&setup->policy->secrets, error) || spawn(own->program, error))
        return -error->code;
    buffer_append(kept, &proxy.channel.fd, sizeof(int));
    /* If the proxy has gone, what it said last is the better message. */
    int err = send_file(PROXY_ROOTS, &own->roots) ?: send_rules(&rules);
    if ((err && err != -EPIPE && err != -ECONNRESET) || !waiting_for_input(proxy.channel.fd, START_TIMEOUT))
        return error_system(error, -err ?: ETIMEDOUT, "cannot start %s", own->program);
    own->plan.authority = proxy_reports_take_authority(proxy.channel.fd, own->program, error);
    if (!own->plan.authority)
        return -error->code;
    own->plan.backing =
        mounts_create("tmpfs", (const char *[]){"mode", "0700", NULL}, MOUNTS_INERT | MOUNT_ATTR_NOEXEC);
    proxy.running = true;
    return own->plan.backing < 0 ? error_system(error, -own->plan.backing, "cannot create a tmpfs") : 0;
}

static void wake_waiters(void)
{
    struct list woken = LIST_INIT(woken);
    list_splice(&woken, &proxy.waiters);
    loop_add(&proxy.channel, EPOLLIN);
    for (struct meter_waiter *waiter; (waiter = list_first(&woken, struct meter_waiter, link));) {
        list_remove(&waiter->link);
        waiter->wake(waiter);
    }
}

static void on_channel(struct loop_watch *watch, uint32_t events)
{
    int err = 0;
    for (int round = 0; !err && round < REPORTS_PER_TURN; round++)
        err = proxy_reports_take(watch->fd);
    if (err && err != -EAGAIN) {
        loop_remove(watch);
        outcome_abort(err == -EBADMSG ? PROXY_PROGRAM " sent a damaged report" : PROXY_PROGRAM " died");
    } else if (events & EPOLLOUT) {
        wake_waiters();
    }
}

int proxy_start(struct error *error)
{
    if (!proxy.running)
        return 0;
    proxy.channel.ready = on_channel;
    int err = fcntl(proxy.channel.fd, F_SETFL, O_NONBLOCK) ? -errno : loop_add(&proxy.channel, EPOLLIN);
    return err ? error_system(error, -err, "cannot listen to " PROXY_PROGRAM) : 0;
}

/* The shutdown bounds what a proxy that never stops reporting can still send. */
void proxy_finish(void)
{
    if (proxy.running && !shutdown(proxy.channel.fd, SHUT_RD))
        while (!proxy_reports_take(proxy.channel.fd))
            continue;
}

int proxy_pass_secret(int socket, struct error *error)
{
    if (!proxy.running)
        return error_set(error, ENOENT, "the sandbox has no secrets; a rotation adds none");
    int err = socket < 0 ? -EMFILE
                         : fd_send(proxy.channel.fd, &(struct proxy_order){.kind = PROXY_SECRET},
                                   sizeof(struct proxy_order), socket);
    return err ? error_system(error, -err, "cannot pass the secret to " PROXY_PROGRAM) : 0;
}

bool proxy_is_running(void)
{
    return proxy.running;
}

bool proxy_has_secret(bool (*test)(const struct egress_rule *rule,
                                   const struct egress_destination *destination),
                      const struct egress_destination *destination)
{
    for (size_t i = 0; proxy.running && i < proxy.secret_texts->count; i++)
        if (test(&proxy.secrets[i].host, destination))
            return true;
    return false;
}

int proxy_connect(const struct proxy_order *order, int guest, const void *early, struct meter_waiter *waiter)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
        return -errno;
    AUTO_CLOSE int own = ends[0], other = ends[1];
    int err = send_rules(gate_rules())
                  ?: fd_send(own, early, order->early_size, guest)
                  ?: fd_send(proxy.channel.fd, order, sizeof(*order), other);
    if (err == -EAGAIN) {
        list_remove(&waiter->link);
        list_append(&proxy.waiters, &waiter->link);
        loop_add(&proxy.channel, EPOLLIN | EPOLLOUT);
    }
    return err ?: fd_take(&own);
}
