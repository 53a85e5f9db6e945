/* The table of the services that clients reach through channels (sentry/kernel/service.h). */
#pragma once

/* MESSAGE_CHANNEL. Takes over `socket`, which is -1 if the sentry had no room for it. */
void services_accept(int kind, int socket);
