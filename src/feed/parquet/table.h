/* Many Parquet files seen as one table: which columns it has, where each file keeps them, and which row
 * groups a request leaves to be read. Constant once open, so any thread may use it. */
#pragma once

#include "feed/feed.h"
#include "feed/parquet/filter.h"
#include "feed/parquet/folders.h"
#include "parquet/reader.h"
#include "render/rows.h"

#include <apr_hash.h>

struct table_column {
    const char *name;               /* as first seen */
    const struct folder *folder;    /* if some file has it as a name=value folder */
    struct table_column *same_name; /* the next that differs at most in letter case */
    struct output *in_layout;       /* while one layout is being matched: where that has it, or NULL */
};

/* What the files with one schema and the same kinds of folder have in common. */
struct layout {
    struct layout *next; /* in order of first appearance */
    const char *example; /* the name of its first file */
    struct schema *schema;
    struct selection selection;

    /* Its own columns and then its folders, each with its column of the table. A folder has none
     * if the files have a column of that name. */
    struct output *members;
    struct table_column **homes;
    size_t member_count;

    struct row_format format;
    const struct output **keys; /* for each sort key; NULL where it has no such column */
    struct test *tests;
    size_t test_count;
    bool matches_nothing;
};

struct table_file {
    const struct store_entry *entry;
    struct folder_values folders;
    struct store_file *file; /* any thread may call any of its operations, at any time */
    struct layout *layout;
    struct row_group *groups;
    size_t group_count;
};

struct sort_key {
    const char *name;
    bool descending, nulls_first;
    const struct table_column *column;
};

struct table {
    apr_pool_t *pool;
    const struct feed_request *request;
    struct style style;
    struct open_files *open_files;

    struct condition *conditions;
    struct sort_key *keys;
    size_t condition_count, key_count;

    struct table_file *files;    /* those in the folders that `where` leaves */
    struct store_entry *entries; /* of those that have something to read */
    size_t file_count, entry_count;
    uint64_t total_bytes;

    apr_hash_t *layouts_by_schema;
    struct layout *layouts;
    struct table_column **outputs; /* the table's columns, as they are served */
    size_t output_count;
};

struct table *table_open(const struct feed_request *request, const struct listing *files, struct error *err);
void table_close(struct table *table);

/* The steps of table_open. */

bool table_read_footers(struct table *table, struct error *err);
bool table_match_columns(struct table *table, struct error *err);

/* For the feeds. */

/* Fills in all of a feed but its lanes. */
struct feed table_feed(const struct table *table, const struct feed_ops *ops);

/* `memory` is what the reader should try to keep its pages within. */
struct reading table_reading(const struct table *table, const struct table_file *file, size_t memory);

/* Drops the rows of a list of batches that `where` does not leave, and appends the others to `text`,
 * with a uint32_t in `ends` for where each ends. */
bool table_render(const struct table_file *file, struct batch *batches, struct buffer *text,
                  struct buffer *ends, struct error *err);

/* Reads batches, in a list, until they have most of this weight. NULL after the last. */
bool table_read(struct parquet_reader *reader, size_t weight, struct batch **batches, struct error *err);

/* Each takes ownership of the table, even if it fails. */
struct feed *scan_feed_open(struct table *table);
struct feed *sorted_feed_open(struct table *table, struct error *err);
