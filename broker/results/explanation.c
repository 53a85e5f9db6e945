#include "broker/results/explanation.h"

#include <string.h>

#include "base/text.h"
#include "policy/egress.h"
#include "policy/quantity.h"
#include "protocol/program_place.h"

void explain_larger_limit(struct buffer *line, enum audit_rule rule, const struct limit_source *limit)
{
    buffer_printf(line, "; a larger %s%s allows more", limit->resource ? "linux.resources." : "--",
                  limit->resource ?: audit_rule_name(rule));
}

static bool names_metadata_address(const char *subject)
{
    struct egress_rule rule;
    return !egress_rule_parse(subject, &rule, &(struct error){0}) && rule.kind == EGRESS_ADDRESSES &&
           egress_is_metadata(&rule.address);
}

/*
 * Programs probe for .env files and cloud credentials, and carry on without them. A hostile job can also fail
 * on purpose after such a try, and whoever follows the advice would then hand it the secret.
 */
void explain_way_out(struct buffer *line, const struct counted_refusal *refusal,
                     const struct limit_source *limit)
{
    const char *option = audit_rule_name(refusal->rule), *subject = TEXT_SHOW(refusal->subject);
    if (refusal->rule == AUDIT_DENY_PATH || refusal->rule == AUDIT_HIDE)
        buffer_printf(line, "; --%s '%s' guards it", option, TEXT_SHOW(refusal->detail));
    else if (refusal->rule == AUDIT_ALLOW_NET && names_metadata_address(refusal->subject))
        buffer_printf(line, "; that address hands out the machine's cloud credentials");
    else if (refusal->rule == AUDIT_DENY_SYSCALL)
        buffer_printf(line, "; to allow it, leave out --deny-syscall %s", subject);
    else if (refusal->rule == AUDIT_ALLOW_EXEC && *refusal->subject != '/')
        buffer_printf(line, "; only a job without --allow-exec can run it");
    else if (refusal->rule == AUDIT_ALLOW_EXEC && *refusal->detail)
        buffer_printf(line, "; to allow whatever is there, add --allow-exec " PROGRAM_PLACE_PREFIX "%s",
                      subject);
    else if (refusal->rule == AUDIT_ALLOW_EXEC || refusal->rule == AUDIT_ALLOW_NET)
        buffer_printf(line, "; to allow it, add --%s %s", option, subject);
    else if (refusal->rule == AUDIT_ALLOW_HTTP && !strcmp(refusal->detail, AUDIT_NO_RULE_ALLOWS))
        buffer_printf(line, "; to allow it, add --%s '%s'", option, subject);
    else if (refusal->rule == AUDIT_ALLOW_HTTP || refusal->rule == AUDIT_SECRET_RULE)
        buffer_printf(line, "; a host under --%s cannot get it", option);
    else if (refusal->rule == AUDIT_PROXY && !refusal->count)
        buffer_printf(line, "; https_proxy is set, and --proxy env would use it");
    else if (refusal->rule != AUDIT_PROXY)
        explain_larger_limit(line, refusal->rule, limit);
}

static void add_limit(struct buffer *line, enum audit_rule rule, const struct limit_source *limit)
{
    static const char *const units[AUDIT_RULES] = {
        [AUDIT_MEMORY] = "of memory",
        [AUDIT_PIDS] = "processes and threads",
        [AUDIT_DISK] = "of written files",
        [AUDIT_NET_CONNECTIONS] = "new connections a second",
    };
    bool is_size = rule == AUDIT_MEMORY || rule == AUDIT_DISK;
    buffer_printf(line, "it reached a %s", limit->resource ? "limit" : "ceiling");
    if (limit->value && units[rule])
        buffer_printf(line, " of %s%s %s",
                      quantity_format(is_size ? QUANTITY_SIZE : QUANTITY_COUNT, limit->value).text,
                      is_size && limit->value % KIB ? " bytes" : "", units[rule]);
}

/* A program that gives up mostly does so at once, so the latest refusal is the likeliest cause. */
void explain_failure(struct buffer *line, const char *what, const struct counted_refusal *latest,
                     const struct limit_source *limit)
{
    buffer_printf(line, "%s failed after ", what);
    if (!latest->count && latest->rule == AUDIT_PROXY) {
        buffer_printf(line, "it could not reach %s",
                      TEXT_SHOW(*latest->detail && latest->action ? latest->detail : latest->subject));
    } else if (!latest->count || latest->rule == AUDIT_NET_CONNECTIONS) {
        add_limit(line, latest->rule, limit);
    } else {
        buffer_printf(line, "a refusal: %s %s", audit_action_phrase(latest->action),
                      TEXT_SHOW(latest->subject));
        if (*latest->detail && latest->rule != AUDIT_DENY_PATH && latest->rule != AUDIT_HIDE)
            buffer_printf(line, " (%s)", TEXT_SHOW(latest->detail));
    }
    explain_way_out(line, latest, limit);
}
