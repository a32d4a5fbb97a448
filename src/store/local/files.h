/* What the parts of the local upload share, and what staging needs beyond store_write_ops. */
#pragma once

#include "store/local.h"

/* While `put` writes a file, it has this after its name. */
#define DRAFT_SUFFIX ".new"

/* The folder that holds the name, as an O_PATH descriptor, made if `makes`. On failure errno says why. */
int local_open_parent(struct store *store, const char *name, bool makes);

/* With O_CREAT it makes the folders too. On failure errno says why. */
int local_open(struct store *store, const char *name, int flags);

bool local_stat(struct store *store, const char *name, struct stat *file);
bool local_sync_folder(int parent);
int local_write_flags(void);

/* Removes the empty folders above a name, but not `top`, which is empty or ends with a slash. */
void local_prune(struct store *store, const char *name, const char *top);

/* Says what could not be done with the file, and why by errno. */
bool local_refuse(struct store *store, const char *doing, const char *name, struct error *err);

bool local_refuse_changed(const char *name, struct error *err);

struct file_version local_version(const struct stat *file);
struct timespec local_version_time(const char *version);

/* Gives the file a second name, which makes it a sealed upload there. False if the file system will not. */
bool local_link(struct store *store, const char *name, const char *staged);

/* The store's `drop`. */
void local_drop(struct store *store, const char *name);

/* These are operations of LOCAL_WRITES. */
bool local_look(struct store *store, const char *name, struct listing *listing, struct error *err);
bool local_list(struct store *store, const char *folder, struct listing *listing, struct error *err);
bool local_remove(struct store *store, const char *name, struct error *err);
bool local_discard(struct store *store, const char *folder, struct error *err);
