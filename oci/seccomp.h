/* The `linux.seccomp` of a config.json. An action is a SECCOMP_RET_ value, with its errno if it has one. */
#pragma once

#include "oci/process.h"

#define OCI_SECCOMP_ARGUMENTS 6

enum oci_seccomp_operator {
    OCI_SECCOMP_NOT_EQUAL,
    OCI_SECCOMP_LESS,
    OCI_SECCOMP_AT_MOST,
    OCI_SECCOMP_EQUAL,
    OCI_SECCOMP_AT_LEAST,
    OCI_SECCOMP_GREATER,
    OCI_SECCOMP_MASKED_EQUAL, /* the argument, masked by `value`, equals `value_two` */
};

struct oci_seccomp_test {
    unsigned index;
    enum oci_seccomp_operator comparison;
    uint64_t value, value_two;
};

struct oci_seccomp_rule {
    struct oci_strings names; /* of any processor's calls, or of none */
    uint32_t action;
    struct oci_seccomp_test *tests;
    size_t test_count;
};

struct oci_seccomp {
    bool given;
    uint32_t default_action;
    bool logs_refusals;
    struct oci_seccomp_rule *rules;
    size_t rule_count;
};

/* Each gives in turn the names that csbx honours, and NULL after the last. */
const char *oci_seccomp_action_name(size_t index);
const char *oci_seccomp_operator_name(size_t index);
const char *oci_seccomp_flag_name(size_t index);
