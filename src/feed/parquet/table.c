/* Plans a scan: options, then folders, then footers, then row groups. */
#include "feed/parquet/table.h"

#include "feed/parquet/names.h"
#include "feed/parquet/open_files.h"

#include <apr_strings.h>
#include <strings.h>

static bool cut_suffix(char *name, const char *word)
{
    char *colon = strrchr(name, ':');
    if (!colon || strcasecmp(colon + 1, word) != 0)
        return false;
    *colon = '\0';
    return true;
}

/* As in PostgreSQL, NULL is the greatest value unless told otherwise. */
static bool parse_key(struct sort_key *key, const char *text, apr_pool_t *pool, struct error *err)
{
    char *name = apr_pstrdup(pool, text);
    int descending = -1, nulls_first = -1;
    for (int round = 0; round < 2; round++) {
        if (nulls_first < 0)
            nulls_first = cut_suffix(name, "nullsfirst") ? 1 : cut_suffix(name, "nullslast") ? 0 : -1;
        if (descending < 0)
            descending = cut_suffix(name, "desc") ? 1 : cut_suffix(name, "asc") ? 0 : -1;
    }
    *key = (struct sort_key){name, descending == 1, (nulls_first < 0 ? descending : nulls_first) == 1, NULL};
    return (*name && !strchr(name, ':')) || refuse(err, STATUS_BAD_REQUEST,
                                                   "bad option: sorted=%s: expected a column, then perhaps "
                                                   ":asc or :desc, and :nullsfirst or :nullslast",
                                                   text);
}

static bool parse_options(struct table *table, struct error *err)
{
    const struct url_options *options = &table->request->url.options;
    table->conditions = apr_palloc(table->pool, options->where.count * sizeof *table->conditions);
    table->keys = apr_palloc(table->pool, options->sorted.count * sizeof *table->keys);
    for (size_t i = 0; i < options->where.count; i++) {
        if (!condition_parse(&table->conditions[table->condition_count++], options->where.items[i],
                             table->pool, err))
            return false;
    }
    for (size_t i = 0; i < options->sorted.count; i++) {
        if (!parse_key(&table->keys[table->key_count++], options->sorted.items[i], table->pool, err))
            return false;
    }
    if (options->schemaless && options->null && *options->null == '{')
        return refuse(err, STATUS_BAD_REQUEST, "bad option: null=%s could be a row of schemaless=true",
                      options->null);
    return style_init(&table->style, &table->request->dialect, options->delimiter, options->null, err);
}

static bool filter_files(struct table *table, const struct condition *condition, const struct folder *folder,
                         struct error *err)
{
    struct type type = folder_type(folder);
    size_t kept = 0;
    for (const struct table_file *file = table->files; file < table->files + table->file_count; file++) {
        bool passes = true;
        for (size_t i = 0; i < file->folders.count; i++) {
            if (file->folders.folders[i] == folder &&
                !condition_test_text(condition, &type, file->folders.values[i].text, &passes, err))
                return false;
        }
        if (passes)
            table->files[kept++] = *file;
    }
    table->file_count = kept;
    return true;
}

static bool choose_files(struct table *table, const struct listing *listing, struct error *err)
{
    apr_hash_t *folders = apr_hash_make(table->pool);
    table->files = apr_pcalloc(table->pool, listing->count * sizeof *table->files);
    table->file_count = listing->count;
    for (size_t i = 0; i < listing->count; i++) {
        table->files[i].entry = &listing->entries[i];
        table->files[i].folders = folders_of_path(listing->entries[i].name, folders, table->pool);
    }
    for (size_t i = 0; i < listing->count; i++)
        folders_settle(&table->files[i].folders);
    for (size_t i = 0; i < table->condition_count; i++) {
        const struct condition *condition = &table->conditions[i];
        const struct folder *folder =
            apr_hash_get(folders, name_folded(condition->name, table->pool), APR_HASH_KEY_STRING);
        if (folder && !filter_files(table, condition, folder, err))
            return false;
    }
    return true;
}

static bool may_match(const struct layout *layout, const struct row_group *group)
{
    for (size_t i = 0; i < layout->test_count; i++) {
        if (!test_may_pass(&layout->tests[i], group->chunks[layout->tests[i].vector].statistics))
            return false;
    }
    return !layout->matches_nothing;
}

/* `chosen` is NULL, or has a flag for each row group of the table. */
static void keep_groups(struct table *table, const bool *chosen)
{
    for (struct table_file *file = table->files; file < table->files + table->file_count; file++) {
        size_t kept = 0;
        for (size_t i = 0; i < file->group_count; i++) {
            if (chosen ? *chosen++ : may_match(file->layout, &file->groups[i]))
                file->groups[kept++] = file->groups[i];
            else
                row_group_free(&file->groups[i], &file->layout->selection);
        }
        file->group_count = kept;
    }
}

static void keep_shard(struct table *table, struct shard shard)
{
    struct buffer sizes = {0};
    for (const struct table_file *file = table->files; file < table->files + table->file_count; file++) {
        for (size_t i = 0; i < file->group_count; i++)
            buffer_append(&sizes, &file->groups[i].size, sizeof(uint64_t));
    }
    size_t count = sizes.size / sizeof(uint64_t);
    bool *chosen = xcalloc(count, sizeof *chosen);
    shard_choose((void *)sizes.data, count, shard.index, shard.count, chosen);
    keep_groups(table, chosen);
    free(chosen);
    buffer_free(&sizes);
}

static void choose_groups(struct table *table)
{
    keep_groups(table, NULL);
    if (table->request->url.options.shard.count)
        keep_shard(table, table->request->url.options.shard);
    table->entries = apr_palloc(table->pool, table->file_count * sizeof *table->entries);
    for (const struct table_file *file = table->files; file < table->files + table->file_count; file++) {
        if (file->group_count)
            table->entries[table->entry_count++] = *file->entry;
        for (size_t i = 0; i < file->group_count; i++)
            table->total_bytes += file->groups[i].stored_size;
    }
}

struct table *table_open(const struct feed_request *request, const struct listing *files, struct error *err)
{
    apr_pool_t *pool = pool_new();
    struct table *table = apr_palloc(pool, sizeof *table);
    *table = (struct table){.pool = pool,
                            .request = request,
                            .open_files = open_files_new(request->url.options.max_open_files),
                            .layouts_by_schema = apr_hash_make(pool)};
    /* With no file left there are no columns to hold the options to. */
    if (!parse_options(table, err) || !choose_files(table, files, err) ||
        (table->file_count && !(table_read_footers(table, err) && table_match_columns(table, err)))) {
        table_close(table);
        return NULL;
    }
    choose_groups(table);
    return table;
}

void table_close(struct table *table)
{
    for (size_t n = 0; n < table->file_count; n++) {
        struct table_file *file = &table->files[n];
        for (size_t i = 0; i < file->group_count; i++)
            row_group_free(&file->groups[i], &file->layout->selection);
        free(file->groups);
        store_file_release(file->file);
    }
    for (apr_hash_index_t *at = apr_hash_first(NULL, table->layouts_by_schema); at; at = apr_hash_next(at))
        schema_free(((struct layout *)apr_hash_this_val(at))->schema);
    open_files_free(table->open_files);
    apr_pool_destroy(table->pool);
}
