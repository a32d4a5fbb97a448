#include "base/memory.h"
#include "base/workers.h"

#include <pthread.h>
#include <stdint.h>

struct assistant {
    struct job job;
    struct sweep *sweep;
};

/* On the heap and counted, because an assistant may first run after the caller has returned. */
struct sweep {
    pthread_mutex_t lock;
    pthread_cond_t settled;
    bool (*each)(void *, size_t, struct error *);
    void *context;
    size_t next, count, running, users, failed_index;
    struct error *err;
    struct assistant assistants[];
};

static void run_indexes(struct sweep *sweep)
{
    while (sweep->next < sweep->count && sweep->failed_index == SIZE_MAX) {
        struct error err;
        size_t index = sweep->next++;
        sweep->running++;
        pthread_mutex_unlock(&sweep->lock);
        bool ok = sweep->each(sweep->context, index, &err);
        pthread_mutex_lock(&sweep->lock);
        sweep->running--;
        if (!ok && index < sweep->failed_index) {
            sweep->failed_index = index;
            *sweep->err = err;
        }
    }
}

static void unlock_and_leave(struct sweep *sweep)
{
    bool last = --sweep->users == 0;
    pthread_mutex_unlock(&sweep->lock);
    if (last)
        free(sweep);
}

static void assist(struct job *job)
{
    struct sweep *sweep = CONTAINER_OF(job, struct assistant, job)->sweep;
    pthread_mutex_lock(&sweep->lock);
    run_indexes(sweep);
    pthread_cond_signal(&sweep->settled);
    unlock_and_leave(sweep);
}

bool workers_for_each(size_t count, size_t width,
                      bool (*each)(void *context, size_t index, struct error *err), void *context,
                      struct error *err)
{
    size_t assistants = MAX(MIN(count, width), (size_t)1) - 1;
    struct sweep *sweep = xmalloc(sizeof *sweep + assistants * sizeof(struct assistant));
    *sweep = (struct sweep){.each = each,
                            .context = context,
                            .count = count,
                            .users = assistants + 1,
                            .failed_index = SIZE_MAX,
                            .err = err};
    pthread_mutex_init(&sweep->lock, NULL);
    pthread_cond_init(&sweep->settled, NULL);
    for (size_t i = 0; i < assistants; i++) {
        sweep->assistants[i] = (struct assistant){{.run = assist}, sweep};
        workers_submit(&sweep->assistants[i].job);
    }
    pthread_mutex_lock(&sweep->lock);
    run_indexes(sweep);
    while (sweep->running)
        pthread_cond_wait(&sweep->settled, &sweep->lock);
    bool ok = sweep->failed_index == SIZE_MAX;
    unlock_and_leave(sweep);
    return ok;
}
