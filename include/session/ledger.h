/* The record of each session, running or recent, for the log and the status pages.
 * Any thread may call these. A record belongs to its session until ledger_close. */
#pragma once

#include "session/service.h"

#include <jansson.h>

enum outcome {
    OUTCOME_OK,
    OUTCOME_STOPPED,   /* its readers hung up before the end, as after a LIMIT */
    OUTCOME_ABANDONED, /* its writers left without DONE; their rows stay */
    OUTCOME_FAILED,
    OUTCOME_COUNT,
};

extern const char *const OUTCOME_NAMES[OUTCOME_COUNT];

struct totals {
    uint64_t sessions, running, ended[OUTCOME_COUNT];
    uint64_t source_bytes, source_bytes_read; /* of files as they are stored */
    uint64_t sent_bytes, sent_rows, received_bytes, received_rows;
};

struct record;

struct record *ledger_open(const struct visit *visit);

/* The session has been accepted, for these files. */
void ledger_begin(struct record *record, const struct store_entry *files, size_t count,
                  uint64_t source_bytes);

void ledger_add_segment(struct record *record);
void ledger_add_rows(struct record *record, uint64_t rows, uint64_t bytes, uint64_t source_bytes_read);

/* Logs one line. The error may be NULL. */
void ledger_close(struct record *record, enum outcome outcome, const char *error);

struct totals ledger_totals(void);

/* Sets "running" and "recent", newest first, in the object. */
void ledger_list(json_t *status);
