#include "store/run.h"

#include "base/log.h"
#include "base/memory.h"
#include "store/folder.h"
#include "store/local/files.h"
#include "store/staging/journal.h"
#include "store/staging/layout.h"
#include "store/staging/lease.h"
#include "store/staging/sweep.h"
#include "store/staging/watch.h"

#include <apr_strings.h>

static const double LOCK_SECONDS = 1200; /* longer than a lease takes to lapse */
static const double FAILING_LOCK_SECONDS = 10;

static bool lock_within(struct staging *staging, double seconds, struct error *err)
{
    double deadline = clock_seconds() + seconds;
    enum step step;
    while ((step = sweep_lock(staging, err)) == STEP_WAIT) {
        if (!interruption_check(staging->interruption, err))
            return false;
        if (clock_seconds() > deadline)
            return failure(err, "another unload is still being published to %s%s", staging->home,
                           staging->target);
        sweep_pause(staging->store);
    }
    return step == STEP_DONE;
}

bool staging_lock(struct staging *staging, struct error *err)
{
    return lock_within(staging, LOCK_SECONDS, err);
}

void staging_unlock(struct staging *staging)
{
    sweep_unlock(staging);
    watch_home(staging->store, staging->home);
}

static const char *receipt_name(const struct staging *staging, const char *statement)
{
    return apr_pstrcat(staging->pool, statement, RECEIPT, NULL);
}

bool statement_has_failed(const struct staging *staging, const char *statement)
{
    return held_has(staging, statement, FAILED_MARK);
}

bool statement_is_running(const struct staging *staging, const char *statement)
{
    return held_has_leases(staging, statement, NULL);
}

void piece_share(const struct staging *staging, struct piece *piece, const char *staged)
{
    if (store_is_folder(staging->store) &&
        local_link(staging->store, staging_name(staging, piece->staged), staging_name(staging, staged)))
        piece->staged = staged;
}

static int by_time(const void *a, const void *b)
{
    const struct store_entry *first = a, *second = b;
    return (first->modified > second->modified) - (first->modified < second->modified);
}

apr_array_header_t *statements_find(const struct staging *staging, const char *prefix)
{
    struct listing receipts = {.pool = staging->pool};
    apr_array_header_t *found = apr_array_make(staging->pool, 1, sizeof(const char *));
    size_t home_size = strlen(staging->home);
    for (size_t i = 0; i < staging->held.count; i++) {
        const char *name = staging->held.entries[i].name;
        if (strncmp(name + home_size, prefix, strlen(prefix)) == 0 && strcmp(name_base(name), RECEIPT) == 0)
            *listing_add(&receipts) = staging->held.entries[i];
    }
    if (receipts.count)
        qsort(receipts.entries, receipts.count, sizeof *receipts.entries, by_time);
    for (size_t i = 0; i < receipts.count; i++) {
        const char *name = receipts.entries[i].name + home_size;
        APR_ARRAY_PUSH(found, const char *) =
            apr_pstrndup(staging->pool, name, strlen(name) - strlen(RECEIPT));
    }
    return found;
}

bool statement_forget(struct staging *staging, const char *statement, struct error *err)
{
    return sweep_forget(staging, statement, err);
}

bool statement_read(const struct staging *staging, const char *statement, struct receipt *receipt,
                    struct error *err)
{
    return receipt_read(staging->store, staging_name(staging, receipt_name(staging, statement)),
                        staging->pool, receipt, err);
}

/* Without its receipt, a journal that could not be closed would be undone. */
void run_drop_receipt(const struct staging *staging, const struct staged_run *run)
{
    if (run->is_tidy)
        staging->store->writes->drop(staging->store,
                                     staging_name(staging, receipt_name(staging, run->statement)));
}

bool run_start(struct staging *staging, const char *statement, bool is_lone, struct staged_run *run,
               struct error *err)
{
    apr_pool_t *pool = staging->pool;
    const char *folder =
        apr_psprintf(pool, "%s%c%s/", statement, is_lone ? LONE_RUN : SHARED_RUN, unique_name(pool));
    *run = (struct staged_run){.statement = statement, .folder = folder};
    enum step step =
        lease_take(staging->store, apr_pstrcat(pool, staging->home, folder, LEASE, NULL), &run->lease, err);
    return step == STEP_DONE ||
           (step == STEP_WAIT && failure(err, "cannot lock %s%s" LEASE, staging->home, folder));
}

const char *run_piece_name(const struct staged_run *run, size_t number, apr_pool_t *pool)
{
    return apr_psprintf(pool, "%s" PIECE_FOLDER "%" APR_SIZE_T_FMT, run->folder, number);
}

bool run_renew(const struct staged_run *run, struct error *err)
{
    return !run->lease || lease_renew(run->lease, err);
}

bool run_publish(struct staging *staging, struct staged_run *run, struct journal *journal,
                 enum afterwards afterwards, struct error *err)
{
    APR_ARRAY_PUSH(journal->receipt.runs, const char *) = run->folder;
    journal->receipt_name = receipt_name(staging, run->statement);
    if (afterwards == AFTERWARDS_FINAL)
        apr_array_cat(journal->discards, journal->receipt.runs);
    else if (afterwards == AFTERWARDS_UNDOABLE)
        APR_ARRAY_PUSH(journal->discards, const char *) =
            apr_pstrcat(staging->pool, run->folder, PIECE_FOLDER, NULL);
    if (!run_renew(run, err) ||
        !journal_run(staging, journal, run->folder, afterwards == AFTERWARDS_UNDOABLE, &run->is_tidy, err))
        return false;
    lease_drop(run->lease);
    run->lease = NULL;
    return true;
}

/* On a full disk, even the lock needs the room that this makes. A journal that is not settled needs them. */
static void discard_pieces(const struct staging *staging, const struct staged_run *run)
{
    struct store *store = staging->store;
    const struct store_entry *journal;
    struct error unused;
    if (stored_look(store, journal_name(staging), staging->pool, &journal, &unused) && !journal)
        store->writes->discard(
            store, apr_pstrcat(staging->pool, staging->home, run->folder, PIECE_FOLDER, NULL), &unused);
}

bool run_fail(struct staging *staging, struct staged_run *run)
{
    struct error err;
    bool took_back = false;
    staging->interruption = NULL;
    if (run->lease)
        discard_pieces(staging, run);
    bool ok = lock_within(staging, FAILING_LOCK_SECONDS, &err) &&
              sweep_fail(staging, run->statement, run->lease ? run->folder : NULL, false, &took_back, &err);
    if (!ok && run->lease)
        log_line(LOG_WARNING, "a failed unload is not cleared away yet: %s", err.text);
    (ok ? lease_drop : lease_abandon)(run->lease);
    run->lease = NULL;
    staging_unlock(staging);
    return took_back;
}
