#include "api/serve/process.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "api/serve/monitoring.h"
#include "api/serve/registry.h"
#include "base/memory.h"
#include "base/text.h"

#define MAX_PROCESSES 4096
#define MAX_PROCESSES_IN_SANDBOX 256

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t count;

size_t process_count(void)
{
    return count;
}

void process_hold(struct process *process)
{
    pthread_mutex_lock(&lock);
    process->references++;
    pthread_mutex_unlock(&lock);
}

void process_release(struct process **variable)
{
    struct process *process = *variable;
    if (!process)
        return;
    pthread_mutex_lock(&lock);
    bool is_last = !--process->references;
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    step_close(&process->step);
    json_free(&process->document);
    registry_release(process->instance);
    memory_free(process);
    count--;
}

static void unlist(struct process *process)
{
    pthread_mutex_lock(&lock);
    list_remove(&process->node);
    pthread_mutex_unlock(&lock);
}

static void *run(void *context)
{
    AUTO_PROCESS struct process *process = context;
    struct step_result result;
    process_relay(process, &result);
    unlist(process);
    process_announce_end(process, &result);
    return NULL;
}

static void count_one(const struct process *process, void *total)
{
    ++*(size_t *)total;
}

/* The request's own copy of its message is left empty. */
static struct process *create(struct request *request, const struct command_spec *spec)
{
    struct process *process = memory_alloc_raw(sizeof(*process));
    if (!process)
        return NULL;
    *process = (struct process){
        .step = STEP_INIT,
        .instance = request->instance,
        .document = request->document,
        .spec = *spec,
        .references = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .input_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    request->document = (struct json_document){0};
    process->document.error = &process->document_error;
    process->spec.process.document = &process->document;
    list_init(&process->node);
    list_init(&process->subscribers);
    registry_hold(request->instance);
    count++;
    return process;
}

static int start_thread(struct process *process, struct error *error)
{
    pthread_t thread;
    pthread_mutex_lock(&lock);
    int code = pthread_create(&thread, NULL, run, process);
    if (!code) {
        process->references++;
        list_append(&process->instance->processes, &process->node);
        pthread_detach(thread);
    }
    pthread_mutex_unlock(&lock);
    return code ? error_system(error, code, "cannot start a thread") : 0;
}

int process_start(struct request *request, const struct step_request *step, const struct command_spec *spec)
{
    struct error *error = &request->error;
    size_t in_sandbox = 0;
    process_visit_all(request->instance, count_one, &in_sandbox);
    if (in_sandbox >= MAX_PROCESSES_IN_SANDBOX || count >= MAX_PROCESSES)
        return error_set(error, EAGAIN, "at most %d commands can run in a sandbox, and %d in all; end some",
                         MAX_PROCESSES_IN_SANDBOX, MAX_PROCESSES);
    AUTO_PROCESS struct process *process = create(request, spec);
    if (!process)
        return error_set(error, ENOMEM, "out of memory");
    if (step_start(&request->sandbox, step, &process->step, error))
        return -error->code;
    monitoring_count(COUNTER_COMMANDS);
    int err = process_attach(process, request) ?: start_thread(process, error);
    if (err)
        step_signal(&process->step, SIGKILL, STEP_ALL, &(struct error){0});
    return err;
}

int process_find(struct instance *instance, struct process_selector selector, struct process **out,
                 struct error *error)
{
    *out = NULL;
    pthread_mutex_lock(&lock);
    list_for_each (process, &instance->processes, struct process, node)
        if (*selector.tag ? !strcmp(selector.tag, process->spec.tag) : selector.pid == process->step.pid)
            *out = process;
    if (*out)
        (*out)->references++;
    pthread_mutex_unlock(&lock);
    if (*out)
        return 0;
    if (*selector.tag)
        error_set(error, ENOENT, "process with tag %s not found", TEXT_SHOW(selector.tag));
    else
        error_set(error, ENOENT, "process with pid %d not found", selector.pid);
    return -ENOENT;
}

void process_visit_all(struct instance *instance, void (*visit)(const struct process *process, void *context),
                       void *context)
{
    pthread_mutex_lock(&lock);
    list_for_each (process, &instance->processes, struct process, node)
        visit(process, context);
    pthread_mutex_unlock(&lock);
}
