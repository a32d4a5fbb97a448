/* The store of a prefix in an S3 bucket. It is read-only, and its files have no descriptor. */
#pragma once

#include "store/store.h"

#define S3_SCHEME "s3://"

/* For s3://bucket/prefix. Reads the AWS_* variables and files, and makes no request yet.
 * It takes the keys out of the environment, so call it before other threads start. */
struct store *s3_store_new(const char *url, struct error *err);
