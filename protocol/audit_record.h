/*
 * An audit record: one thing that a job did or was refused. The sentry and the broker both produce them, and
 * the broker logs them. docs/audit.md describes the log's format.
 */
#pragma once

#include "base/buffer.h"

#define AUDIT_VERSION 1

/* Longer strings are cut, and the record says so. */
#define AUDIT_MAX_SUBJECT_BYTES (16 * KIB)
#define AUDIT_MAX_DETAIL_BYTES (64 * KIB)
/* Mounts beyond this are left out of the first record. */
#define AUDIT_MAX_MOUNTS_BYTES (4 * KIB)

/* The detail of a refusal of --allow-http whose subject is a rule that would allow the request. */
#define AUDIT_NO_RULE_ALLOWS "no rule allows it"

/* The comments name the subject and the detail. */
enum audit_event {
    AUDIT_EXEC,       /* the program; its arguments, each with a NUL after it */
    AUDIT_OPEN,       /* the path */
    AUDIT_CHANGE,     /* the path; the second one of a rename, link or symlink */
    AUDIT_REFUSAL,    /* what was asked for; why not */
    AUDIT_LIMIT,      /* nothing; what happened */
    AUDIT_LOOKUP,     /* the name; its addresses, with a space between them */
    AUDIT_CONNECT,    /* the address and port; the name that resolved to it */
    AUDIT_DISCONNECT, /* the same */
    AUDIT_REQUEST,    /* the host and port; why the proxy answered in the server's place, if it did */
    AUDIT_SECRET,     /* the secret's name; the host and port that it was sent to */
    AUDIT_UPDATE,     /* the value of a rule that the owner has added or removed; nothing */
    AUDIT_SNAPSHOT,   /* the snapshot's name; nothing */
    AUDIT_EVENTS,
};

/* Only the broker may produce the events from this one on. */
#define AUDIT_FIRST_BROKER_EVENT AUDIT_LOOKUP

enum audit_action {
    AUDIT_NO_ACTION,
    /* The access of an open */
    AUDIT_READ,
    AUDIT_WRITE,
    AUDIT_READ_WRITE,
    AUDIT_LIST_DIRECTORY,
    AUDIT_LOCATE, /* O_PATH, or a lookup of a path for any other purpose */
    /* Changes */
    AUDIT_CREATE,
    AUDIT_MKDIR,
    AUDIT_MKNOD,
    AUDIT_SYMLINK,
    AUDIT_LINK,
    AUDIT_RENAME,
    AUDIT_EXCHANGE,
    AUDIT_UNLINK,
    AUDIT_RMDIR,
    AUDIT_TRUNCATE,
    AUDIT_CHMOD,
    AUDIT_CHOWN,
    AUDIT_SET_TIMES,
    AUDIT_SET_XATTR,
    /* What else can be refused */
    AUDIT_RUN,
    AUDIT_CALL,
    AUDIT_RESOLVE,
    AUDIT_LISTEN,
    /* These are also the protocol of a connection. */
    AUDIT_TCP,
    AUDIT_UDP,
    AUDIT_ICMP,
    /* What the proxy does */
    AUDIT_HTTP,
    AUDIT_USE,
    AUDIT_ROTATE,
    /* Of an update */
    AUDIT_ADDED,
    AUDIT_REMOVED,
    /* Of a snapshot, beside AUDIT_CREATE */
    AUDIT_ROLLBACK,
    AUDIT_ACTIONS,
};

/* Each is named for its option. */
enum audit_rule {
    AUDIT_NO_RULE,
    AUDIT_DENY_PATH,
    AUDIT_HIDE,
    AUDIT_ALLOW_EXEC,
    AUDIT_DENY_SYSCALL,
    AUDIT_ALLOW_NET,
    AUDIT_ALLOW_HTTP,
    AUDIT_SECRET_RULE,
    AUDIT_NET_RATE,
    AUDIT_NET_QUOTA,
    AUDIT_NET_CONNECTIONS,
    AUDIT_TIMEOUT,
    AUDIT_CPU_TIME,
    AUDIT_MEMORY,
    AUDIT_PIDS,
    AUDIT_DISK,
    AUDIT_MAX_OUTPUT,
    AUDIT_LOG, /* the log's own bound */
    AUDIT_IDLE_TIMEOUT,
    AUDIT_PUBLISH,
    AUDIT_PROXY,
    AUDIT_DENY_NET, /* these two are no options: see `struct egress_rules` */
    AUDIT_EXCEPT_NET,
    AUDIT_RULES,
};

/* It borrows its strings, which may hold any bytes. NULL stands for an empty one. */
struct audit_record {
    enum audit_event event;
    enum audit_action action;
    enum audit_rule rule; /* of a refusal or a limit */
    int pid;              /* in the guests' namespace; 0 if it is not known */
    uint32_t step;        /* see protocol/step.h; 0 for none */
    int error;            /* the errno that the guest got, or 0 */
    int64_t time;         /* on CLOCK_REALTIME */
    const char *subject, *detail;
    size_t detail_size; /* of an exec; any other detail ends at its NUL */
    bool truncated;
    uint64_t sent, received; /* of a disconnect */
    struct audit_request {
        const char *method, *path;
        unsigned status;         /* 0 if no reply came */
        uint64_t sent, received; /* the bytes of the two bodies */
    } request;
};

const char *audit_event_name(enum audit_event event);
const char *audit_action_name(enum audit_action action);
/* The action as a phrase for a person, to be followed by the subject. */
const char *audit_action_phrase(enum audit_action action);
/* The option, without its dashes. */
const char *audit_rule_name(enum audit_rule rule);
/* What the subject of a refusal is called in JSON: "path" or "subject". */
const char *audit_subject_key(enum audit_rule rule);
