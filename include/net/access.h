/* Which client addresses are served. One thread at a time. */
#pragma once

#include "base/buffer.h"

#include <netinet/in.h>

struct access {
    struct buffer networks;
    bool is_default; /* the list follows the host's interfaces */
    double listed_at;
};

/* With no networks: loopback, the private ranges and the host's own subnets. */
bool access_start(struct access *access, const char *const *networks, size_t count, struct error *err);

bool access_admits(struct access *access, const struct sockaddr *client);

void address_text(const struct sockaddr *address, char text[INET6_ADDRSTRLEN]);
