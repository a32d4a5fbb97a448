/* The transport to a real service: a few threads that each drive many requests on kept connections,
 * and try again where that may help. It starts every request at once, so its callers bound how many
 * are under way. It lasts as long as the process, and so must the settings and the keyring. */
#pragma once

#include "store/s3/keys.h"
#include "store/s3/request.h"
#include "store/s3/settings.h"

struct s3_transport *s3_client_new(const struct s3_settings *settings, struct keyring *keyring,
                                   size_t kept_connections);
