/*
 * Who may ask for what. The functions on a request return 0, or -errno with its error filled in. Secrets are
 * compared in constant time.
 */
#pragma once

#include "api/serve/decode.h"
#include "api/serve/request.h"

bool access_is_same_secret(const char *given, const char *secret);

/* Fills `out` with `size` - 1 random hexadecimal digits. */
void access_make_secret(char *out, size_t size);

/*
 * Refuses what a web page of another origin sends: a request with such an Origin, and one whose Host is a
 * stranger's name that was made to resolve to the server (DNS rebinding).
 */
int access_check_origin(struct request *request, const struct target_host *host);

int access_check_key(struct request *request);

/*
 * Gives the request the sandbox `id` as its instance, if it has the token or the signature that its route
 * needs. A signed address may come with an empty `id`, since the SDKs put none in it.
 */
int access_find_sandbox(struct request *request, const char *id);

/* Sets `request->user`, if the operator allows that user. The sandbox is open. */
int access_choose_user(struct request *request);
