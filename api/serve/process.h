/*
 * A command or a terminal that a client has started: a step of the sandbox, which goes on when the client
 * leaves. Each has a thread that reads its output, and passes it as Connect messages to the clients that are
 * attached. As in envd, output that comes while nobody is attached is dropped.
 *
 * A client that does not read holds the command up, as a full pipe would, unless another client waits for the
 * output: then it is dropped after a while.
 *
 * Functions return 0 or -errno. A process lives while its thread or a request refers to it.
 */
#pragma once

#include "api/serve/instance.h"
#include "api/serve/request.h"
#include "runtime/sandbox/step.h"

struct process {
    struct step step;
    struct instance *instance;
    struct json_document document; /* the request, which `spec` points into */
    struct error document_error;
    struct command_spec spec;

    /* Under the one lock of process.c. */
    struct list node; /* in the instance's list, until it has ended */
    unsigned references;

    /* Under `lock`. */
    pthread_mutex_t lock;
    pthread_cond_t changed; /* a client has read or left, or the process has ended */
    struct list subscribers;
    bool has_ended;

    pthread_mutex_t input_lock; /* held to write or to close `step.input` */
};

/* Starts the step for the request's message, which it takes over, and replies with its stream. */
int process_start(struct request *request, const struct step_request *step, const struct command_spec *spec);

/* Gives a reference. -ENOENT: there is none, or it has ended. */
int process_find(struct instance *instance, struct process_selector selector, struct process **out,
                 struct error *error);
/* Accepts a variable that is NULL. */
void process_release(struct process **process);
#define AUTO_PROCESS CLEANUP(process_release)

/* `visit` must not call the functions here. */
void process_visit_all(struct instance *instance, void (*visit)(const struct process *process, void *context),
                       void *context);
/* Of all sandboxes. */
size_t process_count(void);

/* process_stream.c */

/* Replies with the stream of its events from now on. */
int process_attach(struct process *process, struct request *request);
/* Passes its output on until the step has ended. */
void process_relay(struct process *process, struct step_result *result);
/* Ends every stream. */
void process_announce_end(struct process *process, const struct step_result *result);
void process_await_end(struct process *process, int64_t timeout);

/* For process_stream.c. */
void process_hold(struct process *process);
