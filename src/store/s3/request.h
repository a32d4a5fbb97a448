/* One GET from the bucket, with all its retries, and the transport that carries it out. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

enum { S3_ETAG_LIMIT = 256, S3_CODE_LIMIT = 64 };

#define S3_SIZE_UNKNOWN UINT64_MAX

/* Which contents of a key are meant. A reply with any others is an error. */
struct s3_version {
    uint64_t size;            /* S3_SIZE_UNKNOWN: any will do, and the reply fills both in */
    char etag[S3_ETAG_LIMIT]; /* with its quotes; empty where the service has none */
};

/* The transport's from start until finish is called. Both callbacks run on a thread of the
 * transport's, and must not wait for the network. */
struct s3_request {
    const char *key;   /* the object; with a query, the prefix that errors name */
    const char *query; /* for a listing, whose reply goes to body; otherwise NULL */
    struct s3_version version;
    struct byte_range range; /* never empty */
    /* Gets each byte of the range once, in order. */
    void (*receive)(struct s3_request *request, const char *data, size_t size);
    void (*finish)(struct s3_request *request);
    atomic_bool is_cancelled;

    bool ok;
    struct buffer body;       /* the caller frees it */
    char code[S3_CODE_LIMIT]; /* S3's own name for the failure, if it gave one */
    struct error err;
};

/* Any thread may call these. Neither waits, nor runs a callback itself. */
struct s3_transport {
    void (*start)(struct s3_transport *transport, struct s3_request *request);
    /* Makes it notice is_cancelled soon. A cancelled request still finishes. */
    void (*wake)(struct s3_transport *transport);
};

/* Sets the callbacks, starts the request and waits for it. The range goes to `into`. */
bool s3_perform(struct s3_transport *transport, struct s3_request *request, void *into);

/* Keeps an ETag as If-Match wants it. False if it is too long or unfit for a header. */
bool s3_version_set_etag(struct s3_version *version, const char *etag);
