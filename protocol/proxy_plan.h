/* The part of the plan (plan.h) that makes guests work with csbx-proxy. Zeroed, the sandbox has no proxy. */
#pragma once

#include "oci/process.h"

/* Where distributions keep their root certificates, as PEM. */
#define SYSTEM_ROOTS_PATHS \
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", \
        "/etc/ssl/cert.pem"

struct proxy_plan {
    char *authority;              /* its certificate, as PEM */
    char *spare_roots;            /* the host's, for a root file system that has none; or NULL */
    struct oci_strings stand_ins; /* NAME=VALUE for each secret */
    int backing;                  /* a detached tmpfs, for the files that hold the authority */
};
