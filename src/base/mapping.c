#include "base/mapping.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Linux maps this much around each page that faults. */
enum { FAULT_AROUND = 64 * 1024 };

static _Thread_local struct mapping *volatile entered;
static uint64_t page_size;

/* Putting zeros in place lets the interrupted code run to its end, so nothing that it holds leaks. */
static void on_bus_error(int number, siginfo_t *info, void *context)
{
    struct mapping *mapping = entered;
    (void)context;
    if (mapping && (uintptr_t)info->si_addr - (uintptr_t)mapping->base < mapping->size &&
        mmap(mapping->base, mapping->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
            MAP_FAILED) {
        mapping->failed = 1;
        return;
    }
    signal(number, SIG_DFL);
    raise(number);
}

static void prepare(void)
{
    page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, NULL);
}

bool mapping_open(struct mapping *mapping, int fd, uint64_t from, uint64_t to)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    from -= from % page_size;
    void *base = mmap(NULL, to - from, PROT_READ, MAP_SHARED, fd, (off_t)from);
    if (base == MAP_FAILED)
        return false;
    *mapping = (struct mapping){.base = base, .size = to - from, .offset = from};
    return true;
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->base)
        munmap(mapping->base, mapping->size);
    *mapping = (struct mapping){0};
}

/* MADV_POPULATE_READ costs more, since it also walks to every page that it has mapped. */
void mapping_load(const struct mapping *mapping, uint64_t from)
{
    for (size_t at = from - mapping->offset; at < mapping->size; at += FAULT_AROUND)
        (void)((volatile const char *)mapping->base)[at];
}

void mapping_enter(struct mapping *mapping)
{
    entered = mapping;
    atomic_signal_fence(memory_order_seq_cst);
}

bool mapping_leave(struct mapping *mapping)
{
    atomic_signal_fence(memory_order_seq_cst);
    entered = NULL;
    return !mapping->failed;
}
