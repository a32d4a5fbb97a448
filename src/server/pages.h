/* The pages under /gpfdist/. Any loop may call this. */
#pragma once

#include "server/server.h"

/* Appends the whole reply, if the request is for one of them. */
bool page_reply(const struct server *server, const struct head *head, struct buffer *out);
