/* The server's log. Any thread may write to it, and never waits: lines queue for a thread of
 * the log's own, and are dropped and counted when no one reads them. Control characters in a
 * message are escaped, so one call is always one line. Nothing is written before log_start. */
#pragma once

#include "base/error.h"

#include <jansson.h>

enum log_level { LOG_WARNING, LOG_INFO, LOG_VERBOSE, LOG_DEBUG };

/* path NULL: standard output. */
bool log_start(const char *path, enum log_level level, bool as_json, struct error *err);
bool log_reopen(struct error *err);

/* Gives queued lines up to a second to be written. */
void log_flush(void);

bool log_wants(enum log_level level);
void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2);

/* A message with named values. Takes ownership of the object. */
void log_fields(enum log_level level, const char *message, json_t *fields);
