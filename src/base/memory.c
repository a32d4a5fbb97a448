#include "base/memory.h"

#include <apr_general.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static _Noreturn int out_of_memory(int status)
{
    (void)status;
    fputs("gpfdist: out of memory\n", stderr);
    abort();
}

void *allocated(void *object)
{
    if (!object)
        out_of_memory(0);
    return object;
}

void *xmalloc(size_t size)
{
    return allocated(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size ? size : 1));
}

void *xrealloc(void *old, size_t size)
{
    return allocated(realloc(old, size ? size : 1));
}

char *xstrdup(const char *text)
{
    return allocated(strdup(text));
}

static void start_apr(void)
{
    apr_initialize();
}

apr_pool_t *pool_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    apr_pool_t *pool = NULL;
    pthread_once(&once, start_apr);
    apr_pool_create_unmanaged_ex(&pool, out_of_memory, NULL);
    return allocated(pool);
}
