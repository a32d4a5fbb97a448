/* Allocation that ends the process when memory is out. Callers check sizes that come from
 * outside against a limit first. Release with free(). */
#pragma once

#include <apr_pools.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));

/* Returns what a library's constructor returned, unless that is NULL. */
void *allocated(void *object) __attribute__((returns_nonnull));

/* A pool that shares nothing with any other, so it may move between threads, one at a time. */
apr_pool_t *pool_new(void);
