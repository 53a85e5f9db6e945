/* Job control: which session a terminal controls, and which of its groups may use it. */
#include <errno.h>

#include "sentry/fs/tty/requests.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/signals.h"

static struct pty *pty_of(struct controlling_terminal *terminal)
{
    return container_of(terminal, struct pty, control);
}

static bool leads_session(const struct process *process)
{
    return process->pid == process->session->id;
}

struct pty *jobs_terminal_of(const struct process *process)
{
    struct controlling_terminal *terminal = process_terminal(process);
    return terminal && terminal->device ? pty_of(terminal) : NULL;
}

void jobs_signal_foreground(const struct pty *pty, int signal)
{
    if (pty->control.foreground)
        signal_send_group(pty->control.foreground, signal);
}

/* Takes the terminal from its session, if it has one, and puts that session's reference. */
static void release(struct pty *pty)
{
    if (!pty->session)
        return;
    pty->session->terminal = NULL;
    pty->session = NULL;
    pty->control = (struct controlling_terminal){0};
    inode_put(&pty->inode);
}

static void leader_exited(struct controlling_terminal *terminal)
{
    struct pty *pty = pty_of(terminal);
    if (pty->hung_up || !pty->belongs_to_step)
        jobs_signal_foreground(pty, SIGHUP);
    if (pty->hung_up)
        jobs_signal_foreground(pty, SIGCONT);
    release(pty);
}

bool jobs_acquire(struct pty *pty, struct process *process)
{
    struct session *session = process->session;
    if (!leads_session(process) || jobs_terminal_of(process) || pty->session)
        return false;
    if (session->terminal)
        release(pty_of(session->terminal));
    inode_get(&pty->inode);
    pty->control = (struct controlling_terminal){pty->inode.special_device, process->group, leader_exited};
    pty->session = session;
    session->terminal = &pty->control;
    process->left_terminal = false;
    return true;
}

void jobs_hang_up(struct pty *pty)
{
    pty->control.device = 0;
    struct process *leader = pty->session ? process_find(pty->session->id) : NULL;
    if (leader) {
        signal_send(leader, SIGHUP);
        signal_send(leader, SIGCONT);
    }
}

int jobs_check(struct caller *caller, const struct pty *pty, int signal)
{
    const struct task *task = task_of(caller);
    if (!task || task->process->group == pty->control.foreground || jobs_terminal_of(task->process) != pty)
        return 0;
    struct signal_sets sets = host_read_signals(task);
    if ((sets.blocked | sets.ignored) & SIGNAL_BIT(signal))
        return signal == SIGTTIN ? -EIO : 0;
    if (process_group_is_orphaned(task->process->group))
        return -EIO;
    signal_send_group(task->process->group, signal);
    return -ERESTARTSYS;
}

static bool is_own(const struct request *request)
{
    return jobs_terminal_of(request->process) == request->pty;
}

static long take_control(const struct request *request)
{
    bool privileged = creds_capable(&request->caller->creds, CAP_SYS_ADMIN);
    if (!leads_session(request->process))
        return -EPERM;
    if (is_own(request))
        return 0;
    if (jobs_terminal_of(request->process) || (!privileged && !file_is_readable(request->file)))
        return -EPERM;
    if (privileged && (int)request->argument == 1)
        release(request->pty);
    return jobs_acquire(request->pty, request->process) ? 0 : -EPERM;
}

static long give_up_control(const struct request *request)
{
    if (request->on_master || !is_own(request))
        return -ENOTTY;
    if (leads_session(request->process)) {
        jobs_signal_foreground(request->pty, SIGHUP);
        jobs_signal_foreground(request->pty, SIGCONT);
        release(request->pty);
    } else {
        request->process->left_terminal = true;
    }
    return 0;
}

static long get_foreground(const struct request *request)
{
    if (!request->on_master && !is_own(request))
        return -ENOTTY;
    return request_put_int(request, request->pty->control.foreground);
}

static long set_foreground(const struct request *request)
{
    pid_t group;
    int err = jobs_check(request->caller, request->pty, SIGTTOU);
    if (err)
        return err == -EIO ? -ENOTTY : err;
    err = request_get(request, &group, sizeof(group));
    if (err || group < 0)
        return err ? err : -EINVAL;
    if (!is_own(request))
        return -ENOTTY;

    /* Like Linux, this accepts a process that is yet to make its group. */
    const struct process *member = group ? process_group_member(group) : NULL;
    if (!member && !(member = process_find(group)))
        return -ESRCH;
    if (member->session != request->process->session)
        return -EPERM;
    request->pty->control.foreground = group;
    return 0;
}

static long get_session(const struct request *request)
{
    if (!request->pty->session || (!request->on_master && !is_own(request)))
        return -ENOTTY;
    return request_put_int(request, request->pty->session->id);
}

const struct request_handler job_requests[] = {
    {TIOCSCTTY, take_control},   {TIOCNOTTY, give_up_control}, {TIOCGPGRP, get_foreground},
    {TIOCSPGRP, set_foreground}, {TIOCGSID, get_session},      {0},
};
