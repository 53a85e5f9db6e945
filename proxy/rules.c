#include "proxy/rules.h"

#include <errno.h>

#include "base/memory.h"

struct proxy_rules proxy_rules;

static int add_secret_rule(const char *text, struct error *error)
{
    struct secret_rule *rule = buffer_extend(&proxy_rules.secrets, sizeof(*rule));
    return rule ? secret_rule_parse(text, rule, error) : error_set(error, ENOMEM, "out of memory");
}

static int add_http_rule(struct egress_layer *layer, const char *text, struct error *error)
{
    struct egress_rule *rules = memory_resize(layer->rules, (layer->count + 1) * sizeof(*rules));
    if (!rules)
        return error_set(error, ENOMEM, "out of memory");
    layer->rules = rules;
    return egress_rule_parse(text, &rules[layer->count++], error);
}

int proxy_rules_load(struct buffer *text, struct error *error)
{
    struct egress_rules *http = &proxy_rules.http;
    buffer_free(&proxy_rules.text);
    buffer_free(&proxy_rules.secrets);
    egress_rules_free(http);
    proxy_rules = (struct proxy_rules){.text = *text, .secrets = BUFFER_INIT(GIB)};
    *text = BUFFER_INIT(text->limit);

    int err = 0;
    const char *rule = buffer_text(&proxy_rules.text), *end = rule + proxy_rules.text.size;
    for (; !err && rule < end; rule += strlen(rule) + 1) {
        if (!*rule && http->layer_count == POLICY_LAYERS)
            err = error_set(error, EINVAL, "too many layers of rules");
        else if (!*rule)
            http->layer_count++;
        else if (http->layer_count)
            err = add_http_rule(&http->layers[http->layer_count - 1], rule, error);
        else
            err = add_secret_rule(rule, error);
    }
    return err;
}
