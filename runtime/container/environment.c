#include "runtime/container/environment.h"

#include <errno.h>
#include <string.h>

int environment_add(struct oci_config *config, struct oci_strings variables)
{
    struct oci_strings *env = &config->process.env;
    char **items = oci_config_allocate(config, env->count + variables.count + 1, sizeof(*items));
    if (!items)
        return -ENOMEM;
    env->items = memcpy(items, env->items, env->count * sizeof(*items));
    for (size_t i = 0; i < variables.count; i++) {
        char *variable = variables.items[i];
        size_t length = strcspn(variable, "=") + 1, place = 0;
        while (place < env->count && strncmp(items[place], variable, length) != 0)
            place++;
        items[place] = variable;
        env->count = MAX(env->count, place + 1);
    }
    return 0;
}
