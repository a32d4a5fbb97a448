/* What every session serves from, and how it calls back. The service is fixed at start. */
#pragma once

#include "config/settings.h"
#include "config/transform.h"
#include "proto/head.h"
#include "proto/url.h"
#include "store/store.h"

struct service {
    const struct settings *settings;
    struct store *store;
    const struct transform *transforms;
};

/* One request, as a session sees it. The session copies what it keeps. */
struct visit {
    const struct service *service;
    const struct head *head;
    const char *client; /* its address */
    bool may_start;     /* false while the server is stopping: only known keys are served */
    /* Says that there is news. It is called on any thread with the session's lock held, so it only
     * schedules; and never after the visitor has left. */
    void (*wake)(void *visitor);
    void *visitor;
};

/* The request's URL, and its transform or the default one (or NULL). Strings live in the pool. */
bool visit_parse(const struct visit *visit, apr_pool_t *pool, struct url *url,
                 const struct transform **transform, struct error *err);

bool refuse_while_stopping(struct error *err);
