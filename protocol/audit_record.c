#include "protocol/audit_record.h"

const char *audit_event_name(enum audit_event event)
{
    static const char *const names[AUDIT_EVENTS] = {
        [AUDIT_EXEC] = "exec",       [AUDIT_OPEN] = "open",
        [AUDIT_CHANGE] = "change",   [AUDIT_REFUSAL] = "refusal",
        [AUDIT_LIMIT] = "limit",     [AUDIT_LOOKUP] = "lookup",
        [AUDIT_CONNECT] = "connect", [AUDIT_DISCONNECT] = "disconnect",
        [AUDIT_UPDATE] = "update",   [AUDIT_REQUEST] = "request",
        [AUDIT_SECRET] = "secret",   [AUDIT_SNAPSHOT] = "snapshot",
    };
    return names[event];
}

const char *audit_action_name(enum audit_action action)
{
    static const char *const names[AUDIT_ACTIONS] = {
        [AUDIT_NO_ACTION] = "",
        [AUDIT_READ] = "read",
        [AUDIT_WRITE] = "write",
        [AUDIT_READ_WRITE] = "read-write",
        [AUDIT_LIST_DIRECTORY] = "list",
        [AUDIT_LOCATE] = "locate",
        [AUDIT_CREATE] = "create",
        [AUDIT_MKDIR] = "mkdir",
        [AUDIT_MKNOD] = "mknod",
        [AUDIT_SYMLINK] = "symlink",
        [AUDIT_LINK] = "link",
        [AUDIT_RENAME] = "rename",
        [AUDIT_EXCHANGE] = "exchange",
        [AUDIT_UNLINK] = "unlink",
        [AUDIT_RMDIR] = "rmdir",
        [AUDIT_TRUNCATE] = "truncate",
        [AUDIT_CHMOD] = "chmod",
        [AUDIT_CHOWN] = "chown",
        [AUDIT_SET_TIMES] = "set-times",
        [AUDIT_SET_XATTR] = "set-xattr",
        [AUDIT_RUN] = "exec",
        [AUDIT_CALL] = "call",
        [AUDIT_RESOLVE] = "lookup",
        [AUDIT_LISTEN] = "listen",
        [AUDIT_TCP] = "tcp",
        [AUDIT_UDP] = "udp",
        [AUDIT_ICMP] = "icmp",
        [AUDIT_ADDED] = "add",
        [AUDIT_REMOVED] = "remove",
        [AUDIT_HTTP] = "request",
        [AUDIT_USE] = "use",
        [AUDIT_ROTATE] = "rotate",
        [AUDIT_ROLLBACK] = "rollback",
    };
    return names[action];
}

const char *audit_action_phrase(enum audit_action action)
{
    static const char *const phrases[AUDIT_ACTIONS] = {
        [AUDIT_READ_WRITE] = "read and write",
        [AUDIT_LOCATE] = "look for",
        [AUDIT_SET_TIMES] = "set the times of",
        [AUDIT_SET_XATTR] = "set an attribute of",
        [AUDIT_CALL] = "system call",
        [AUDIT_RESOLVE] = "look up",
        [AUDIT_LISTEN] = "listen on",
        [AUDIT_TCP] = "connect to",
        [AUDIT_UDP] = "send UDP to",
        [AUDIT_ICMP] = "ping",
    };
    return phrases[action] ?: audit_action_name(action);
}

const char *audit_rule_name(enum audit_rule rule)
{
    static const char *const names[AUDIT_RULES] = {
        [AUDIT_NO_RULE] = "",
        [AUDIT_DENY_PATH] = "deny-path",
        [AUDIT_HIDE] = "hide",
        [AUDIT_ALLOW_EXEC] = "allow-exec",
        [AUDIT_DENY_SYSCALL] = "deny-syscall",
        [AUDIT_ALLOW_NET] = "allow-net",
        [AUDIT_ALLOW_HTTP] = "allow-http",
        [AUDIT_SECRET_RULE] = "secret",
        [AUDIT_NET_RATE] = "net-rate",
        [AUDIT_NET_QUOTA] = "net-quota",
        [AUDIT_NET_CONNECTIONS] = "net-connections",
        [AUDIT_TIMEOUT] = "timeout",
        [AUDIT_CPU_TIME] = "cpu-time",
        [AUDIT_MEMORY] = "memory",
        [AUDIT_PIDS] = "pids",
        [AUDIT_DISK] = "disk",
        [AUDIT_MAX_OUTPUT] = "max-output",
        [AUDIT_LOG] = "audit",
        [AUDIT_PUBLISH] = "publish",
        [AUDIT_PROXY] = "proxy",
        [AUDIT_DENY_NET] = "deny-net",
        [AUDIT_EXCEPT_NET] = "except-net",
        [AUDIT_IDLE_TIMEOUT] = "idle-timeout",
    };
    return names[rule];
}

const char *audit_subject_key(enum audit_rule rule)
{
    return rule == AUDIT_DENY_PATH || rule == AUDIT_HIDE || rule == AUDIT_ALLOW_EXEC ? "path" : "subject";
}
