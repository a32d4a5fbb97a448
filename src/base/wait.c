#include "base/wait.h"

#include "base/memory.h"

#include <event2/event.h>
#include <event2/thread.h>
#include <pthread.h>
#include <time.h>

static struct event_base *events;

static void *watch(void *unused)
{
    event_base_loop(events, EVLOOP_NO_EXIT_ON_EMPTY);
    return unused;
}

static void start_watching(void)
{
    evthread_use_pthreads();
    events = allocated(event_base_new());
    thread_start("waits", watch, NULL);
}

static void on_over(evutil_socket_t fd, short what, void *job)
{
    (void)fd;
    (void)what;
    workers_submit(job);
}

void waits_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_watching);
}

void wait_then_submit(const struct wait *wait, struct job *job)
{
    waits_start();
    struct timeval limit = {wait->milliseconds / 1000, wait->milliseconds % 1000 * 1000};
    short what = wait->fd < 0 ? EV_TIMEOUT : wait->for_writing ? EV_WRITE : EV_READ;
    if (event_base_once(events, wait->fd, what, on_over, job, &limit) != 0)
        workers_submit(job);
}

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
