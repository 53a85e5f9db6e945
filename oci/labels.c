/*
 * AppArmor profiles and SELinux labels. The host's modules never see a guest's file or network calls, so none
 * can be applied. Those that engines give every container are passed over, since the sandbox takes their
 * place. Any other is somebody's own rule, and is listed as undecoded.
 */
#include <fnmatch.h>

#include "base/log.h"
#include "oci/decode.h"

static const char *const stock_profiles[] = {
    "unconfined",      "docker-default",   "containers-default-*",      "crio-default", "crio-default-*",
    "nerdctl-default", "buildkit-default", "cri-containerd.apparmor.d", NULL,
};

static const char *const stock_labels[] = {
    "*:*:container_t:*", "*:*:container_init_t:*", "*:*:svirt_lxc_net_t:*", "*:*:spc_t:*", NULL,
};

static void check_label(struct oci_decoder *decoder, struct json process, const char *key,
                        const char *const *stock)
{
    const char *label = json_string(json_member(process, key));
    if (!*label)
        return;
    while (*stock && fnmatch(*stock, label, 0))
        stock++;
    if (*stock)
        log_debug("process.%s: the sandbox takes the place of %s", key, label);
    else
        oci_note_undecoded(decoder, "process.", key);
}

void oci_check_labels(struct oci_decoder *decoder, struct json process)
{
    check_label(decoder, process, "apparmorProfile", stock_profiles);
    check_label(decoder, process, "selinuxLabel", stock_labels);
}
