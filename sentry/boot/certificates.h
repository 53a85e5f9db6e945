/* Lists of certificates, in the forms in which clients read them. The sentry never looks inside one. */
#pragma once

#include "base/buffer.h"

/* Appends the certificates of a PEM text, and nothing else of it. */
void certificates_copy(const char *text, struct buffer *out);

/* These two take what the above has written, or one certificate. */

/* Appends a Java key store (JKS) that trusts them. */
void certificates_write_java(const char *text, struct buffer *out);
/* Appends a policy file of Chromium's that trusts the first. */
void certificates_write_chromium(const char *text, struct buffer *out);
