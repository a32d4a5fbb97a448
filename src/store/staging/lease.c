#include "store/staging/lease.h"

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/folder.h"
#include "store/local/files.h"
#include "store/records.h"

#include <apr_hash.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { LAPSE_SECONDS = 900, RENEW_SECONDS = 120, NOTE_LIMIT = 1024, NOTE_VERSION = 1 };

struct staging_lease {
    struct store *store;
    char *name;
    int fd; /* in a folder; otherwise -1 */
    double renewed_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static apr_hash_t *held;

/* Processes with the same one see the same process ids. Empty if that cannot be known. */
static char machine[80];

static void start(void)
{
    char boot[37] = "";
    struct stat pids;
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read_at(fd, boot, sizeof boot - 1, 0) > 0 && stat("/proc/self/ns/pid", &pids) == 0)
        snprintf(machine, sizeof machine, "%s/%lu", boot, (unsigned long)pids.st_ino);
    if (fd >= 0)
        close(fd);
    held = apr_hash_make(pool_new());
}

static bool enrol(struct staging_lease *lease)
{
    pthread_mutex_lock(&lock);
    if (!held)
        start();
    bool is_free = !apr_hash_get(held, lease->name, APR_HASH_KEY_STRING);
    if (is_free)
        apr_hash_set(held, lease->name, APR_HASH_KEY_STRING, lease);
    pthread_mutex_unlock(&lock);
    return is_free;
}

bool lease_is_ours(const char *name)
{
    pthread_mutex_lock(&lock);
    bool is_ours = held && apr_hash_get(held, name, APR_HASH_KEY_STRING);
    pthread_mutex_unlock(&lock);
    return is_ours;
}

static void free_lease(struct staging_lease *lease, bool is_enrolled)
{
    if (lease->fd >= 0)
        close(lease->fd);
    pthread_mutex_lock(&lock);
    if (is_enrolled)
        apr_hash_set(held, lease->name, APR_HASH_KEY_STRING, NULL);
    pthread_mutex_unlock(&lock);
    free(lease->name);
    free(lease);
}

/* The last holder removes the file, so the lock counts only if the name still leads to it. */
static enum step take_lock(struct staging_lease *lease, struct error *err)
{
    struct stat ours, named;
    if ((lease->fd = local_open(lease->store, lease->name, O_RDWR | O_CREAT)) < 0)
        return step_of(local_refuse(lease->store, "make file", lease->name, err));
    if (flock(lease->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? STEP_WAIT
                                    : step_of(local_refuse(lease->store, "lock file", lease->name, err));
    if (fstat(lease->fd, &ours) != 0 || !local_stat(lease->store, lease->name, &named))
        return errno == ENOENT ? STEP_WAIT
                               : step_of(local_refuse(lease->store, "lock file", lease->name, err));
    return ours.st_ino == named.st_ino ? STEP_DONE : STEP_WAIT;
}

static enum step write_note(struct staging_lease *lease, const char *replaces, struct error *err)
{
    struct buffer note = {0};
    buffer_printf(&note, "{\"version\":%d,\"machine\":\"%s\",\"process\":%d}", NOTE_VERSION, machine,
                  (int)getpid());
    bool ok = lease->store->writes->put(lease->store, lease->name, (struct span){note.data, note.size},
                                        replaces, err);
    buffer_free(&note);
    lease->renewed_at = ok ? clock_seconds() : lease->renewed_at;
    return !ok && err->status == STATUS_CONFLICT ? STEP_WAIT : step_of(ok);
}

/* The id of the process that wrote the note, if it ran on this machine; otherwise 0. */
static pid_t find_writer(const struct staging_lease *lease, const struct store_entry *entry)
{
    struct buffer text = {0};
    struct error unused;
    const char *its_machine = "";
    int process = 0;
    stored_read(lease->store, entry, (struct byte_range){0, MIN(entry->size, NOTE_LIMIT)}, &text, &unused);
    json_t *note = json_loads(buffer_text(&text), 0, NULL);
    json_unpack(note, "{s:s,s:i}", "machine", &its_machine, "process", &process);
    process = *machine && strcmp(its_machine, machine) == 0 ? MAX(process, 0) : 0;
    json_decref(note);
    buffer_free(&text);
    return process;
}

/* A note of this process that is not enrolled is one that it could not remove. */
static bool has_lapsed(const struct staging_lease *lease, const struct store_entry *entry)
{
    pid_t writer = find_writer(lease, entry);
    return time(NULL) - entry->modified / 1000000 > LAPSE_SECONDS ||
           (writer && (writer == getpid() || (kill(writer, 0) != 0 && errno == ESRCH)));
}

static enum step take_note(struct staging_lease *lease, bool renews, struct error *err)
{
    const struct store_entry *entry;
    apr_pool_t *pool = pool_new();
    enum step step = step_of(stored_look(lease->store, lease->name, pool, &entry, err));
    if (step == STEP_DONE && (entry ? renews || has_lapsed(lease, entry) : !renews))
        step = write_note(lease, entry ? entry->version : NULL, err);
    else if (step == STEP_DONE)
        step = STEP_WAIT;
    apr_pool_destroy(pool);
    return step;
}

enum step lease_take(struct store *store, const char *name, struct staging_lease **taken, struct error *err)
{
    struct staging_lease *lease = NEW(struct staging_lease);
    *lease = (struct staging_lease){.store = store, .name = xstrdup(name), .fd = -1};
    bool is_enrolled = enrol(lease);
    enum step step = !is_enrolled             ? STEP_WAIT
                     : store_is_folder(store) ? take_lock(lease, err)
                                              : take_note(lease, false, err);
    *taken = step == STEP_DONE ? lease : NULL;
    if (!*taken)
        free_lease(lease, is_enrolled);
    return step;
}

static bool is_in_time(const struct staging_lease *lease)
{
    return lease->fd >= 0 || clock_seconds() - lease->renewed_at < LAPSE_SECONDS - RENEW_SECONDS;
}

bool lease_renew(struct staging_lease *lease, struct error *err)
{
    if (lease->fd >= 0 || clock_seconds() - lease->renewed_at < RENEW_SECONDS)
        return true;
    enum step step = is_in_time(lease) ? take_note(lease, true, err) : STEP_WAIT;
    return step == STEP_DONE ||
           (step == STEP_WAIT &&
            failure(err, "this unload stalled, and its lease %s has lapsed", lease->name));
}

void lease_drop(struct staging_lease *lease)
{
    if (!lease)
        return;
    if (lease->fd >= 0 || is_in_time(lease))
        lease->store->writes->drop(lease->store, lease->name);
    free_lease(lease, true);
}

void lease_abandon(struct staging_lease *lease)
{
    if (lease)
        free_lease(lease, true);
}
