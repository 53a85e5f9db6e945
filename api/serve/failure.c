#include "api/serve/failure.h"

#include <errno.h>

#include "api/serve/connect.h"

static unsigned status_of_errno(int code)
{
    switch (code) {
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
    case ENAMETOOLONG:
    case ELOOP:
    case EXDEV:
    case ENOEXEC:
        return MHD_HTTP_BAD_REQUEST;
    case EKEYREJECTED:
        return MHD_HTTP_UNAUTHORIZED;
    case EACCES:
    case EPERM:
    case EROFS:
        return MHD_HTTP_FORBIDDEN;
    case ENOENT:
    case ESRCH:
        return MHD_HTTP_NOT_FOUND;
    case EEXIST:
    case EALREADY:
    case EBUSY:
        return MHD_HTTP_CONFLICT;
    case EPIPE:
        return MHD_HTTP_PRECONDITION_FAILED;
    case E2BIG:
    case EFBIG:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case EAGAIN:
    case EOVERFLOW:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    case ENOSYS:
        return MHD_HTTP_NOT_IMPLEMENTED;
    case ETIMEDOUT:
        return MHD_HTTP_GATEWAY_TIMEOUT;
    case ENOSPC:
    case EDQUOT:
        return MHD_HTTP_INSUFFICIENT_STORAGE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

static const char *connect_code(unsigned status)
{
    switch (status) {
    case MHD_HTTP_BAD_REQUEST:
    case MHD_HTTP_UNSUPPORTED_MEDIA_TYPE:
        return "invalid_argument";
    case MHD_HTTP_UNAUTHORIZED:
        return "unauthenticated";
    case MHD_HTTP_FORBIDDEN:
        return "permission_denied";
    case MHD_HTTP_NOT_FOUND:
        return "not_found";
    case MHD_HTTP_CONFLICT:
        return "already_exists";
    case MHD_HTTP_PRECONDITION_FAILED:
        return "failed_precondition";
    case MHD_HTTP_CONTENT_TOO_LARGE:
    case MHD_HTTP_TOO_MANY_REQUESTS:
    case MHD_HTTP_INSUFFICIENT_STORAGE:
        return "resource_exhausted";
    case MHD_HTTP_NOT_IMPLEMENTED:
        return "unimplemented";
    case MHD_HTTP_BAD_GATEWAY:
        return "unavailable";
    case MHD_HTTP_GATEWAY_TIMEOUT:
        return "deadline_exceeded";
    default:
        return "internal";
    }
}

static enum route_kind kind_of(const struct request *request)
{
    return request->route ? request->route->kind : ROUTE_OPEN;
}

/* In E2B a proxy stands before each sandbox, so the SDKs take 502 to mean that the sandbox is gone. */
static unsigned status_of(const struct request *request)
{
    if (request->status >= MHD_HTTP_BAD_REQUEST)
        return request->status;
    if (request->error.code == ESRCH && kind_of(request) >= ROUTE_ENVD)
        return MHD_HTTP_BAD_GATEWAY;
    return status_of_errno(request->error.code);
}

static void put_connect_error(struct json_writer *writer, const char *key, const struct request *request)
{
    json_open_object(writer, key);
    json_put_string(writer, "code", connect_code(status_of(request)));
    json_put_string(writer, "message", request->error.text);
    json_close_object(writer);
}

void failure_end_stream(struct request *request, struct buffer *out)
{
    struct connect_message message;
    struct json_writer *writer = connect_open_message(&message, out);
    put_connect_error(writer, "error", request);
    connect_close_message(&message, CONNECT_END_STREAM);
}

void failure_put(struct json_writer *writer, const char *key, const struct error *error)
{
    json_open_object(writer, key);
    json_put_unsigned(writer, "code", status_of_errno(error->code));
    json_put_string(writer, "message", error->text);
    json_close_object(writer);
}

const char *failure_format(struct request *request, struct buffer *out)
{
    request->status = status_of(request);
    if (kind_of(request) == ROUTE_STREAM && request->status != MHD_HTTP_UNSUPPORTED_MEDIA_TYPE) {
        failure_end_stream(request, out);
        request->status = MHD_HTTP_OK;
        return CONNECT_STREAM_TYPE;
    }
    struct json_writer writer = json_writer_start(out, false);
    if (kind_of(request) == ROUTE_UNARY) {
        put_connect_error(&writer, NULL, request);
    } else {
        json_open_object(&writer, NULL);
        json_put_unsigned(&writer, "code", request->status);
        json_put_string(&writer, "message", request->error.text);
        if (kind_of(request) == ROUTE_PORT)
            json_put_string(&writer, "sandboxId", request->parameter);
        json_close_object(&writer);
    }
    json_writer_finish(&writer);
    return "application/json";
}
