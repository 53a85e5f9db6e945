/* Takes each request from libmicrohttpd through its route: access, the body, the handler and the reply. */
#pragma once

#include <microhttpd.h>

enum MHD_Result dispatch_request(void *unused, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *data, size_t *size,
                                 void **context);

/* For MHD_OPTION_NOTIFY_COMPLETED. */
void dispatch_end(void *unused, struct MHD_Connection *connection, void **context,
                  enum MHD_RequestTerminationCode reason);
