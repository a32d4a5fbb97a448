#include "base/workers.h"

#include "base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>

/* Small enough that a full pool fits under a modest `ulimit -v`. */
#define STACK_SIZE (1 * MIB)

struct worker {
    pthread_cond_t wake;
    struct job *job;
    struct worker *next_idle;
};

static struct {
    pthread_mutex_t lock;
    struct job *first, *last;
    struct worker *idle; /* a stack, so that the thread with the warmest cache goes first */
    size_t threads;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static size_t cores;

static void count_cores(void)
{
    cpu_set_t set;
    cores = sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
}

size_t usable_cores(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_cores);
    return cores;
}

void thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (pthread_create(&thread, &attributes, run, argument) != 0) {
        fputs("gpfdist: cannot start a thread\n", stderr);
        abort();
    }
    pthread_setname_np(thread, name);
    pthread_detach(thread);
    pthread_attr_destroy(&attributes);
}

static struct job *next_job(struct worker *self)
{
    pthread_mutex_lock(&pool.lock);
    self->job = pool.first;
    if (self->job) {
        pool.first = self->job->next;
    } else {
        self->next_idle = pool.idle;
        pool.idle = self;
        while (!self->job)
            pthread_cond_wait(&self->wake, &pool.lock);
    }
    struct job *job = self->job;
    pthread_mutex_unlock(&pool.lock);
    return job;
}

static void *work(void *first_job)
{
    struct worker self = {.wake = PTHREAD_COND_INITIALIZER};
    for (struct job *job = first_job; job; job = next_job(&self))
        job->run(job);
    return NULL;
}

void workers_submit(struct job *job)
{
    pthread_mutex_lock(&pool.lock);
    struct worker *worker = pool.idle;
    bool grow = !worker && pool.threads < 60 + 2 * usable_cores();
    if (worker) {
        pool.idle = worker->next_idle;
        worker->job = job;
    } else if (grow) {
        pool.threads++;
    } else {
        job->next = NULL;
        *(pool.first ? &pool.last->next : &pool.first) = job;
        pool.last = job;
    }
    pthread_mutex_unlock(&pool.lock);
    if (worker)
        pthread_cond_signal(&worker->wake);
    else if (grow)
        thread_start("worker", work, job);
}
