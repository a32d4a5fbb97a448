#include "config/transform.h"

#include <apr_strings.h>
#include <stdio.h>
#include <strings.h>
#include <yaml.h>

struct loader {
    const char *path;
    apr_pool_t *pool;
    yaml_document_t document;
    struct error *err;
};

static bool complain(const struct loader *loader, const yaml_node_t *node, const char *what, const char *text)
{
    return failure(loader->err, "%s, line %zu: %s%s", loader->path, node->start_mark.line + 1, what, text);
}

static yaml_node_t *node_at(struct loader *loader, int index)
{
    return yaml_document_get_node(&loader->document, index);
}

static const char *text_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool read_choice(const struct loader *loader, const yaml_node_t *value, const char *no,
                        const char *yes, bool *choice)
{
    *choice = strcasecmp(text_of(value), yes) == 0;
    return *choice || strcasecmp(text_of(value), no) == 0 ||
           complain(loader, value, apr_psprintf(loader->pool, "expected %s or %s, not ", no, yes),
                    text_of(value));
}

static apr_status_t free_regex(void *regex)
{
    regfree(regex);
    return APR_SUCCESS;
}

static bool read_safe(const struct loader *loader, const yaml_node_t *value, struct transform *transform)
{
    transform->safe = apr_palloc(loader->pool, sizeof *transform->safe);
    if (!*text_of(value) || regcomp(transform->safe, text_of(value), REG_EXTENDED | REG_NOSUB) != 0)
        return complain(loader, value, "SAFE is not a regular expression: ", text_of(value));
    apr_pool_cleanup_register(loader->pool, transform->safe, free_regex, apr_pool_cleanup_null);
    return true;
}

static bool read_setting(struct loader *loader, const yaml_node_pair_t *pair, struct transform *transform,
                         bool *has_type)
{
    const yaml_node_t *key = node_at(loader, pair->key), *value = node_at(loader, pair->value);
    if (strcasecmp(text_of(key), "TYPE") == 0)
        return *has_type = read_choice(loader, value, "input", "output", &transform->is_output);
    if (strcasecmp(text_of(key), "CONTENT") == 0)
        return read_choice(loader, value, "data", "paths", &transform->takes_paths);
    if (strcasecmp(text_of(key), "STDERR") == 0)
        return read_choice(loader, value, "server", "console", &transform->stderr_to_console);
    if (strcasecmp(text_of(key), "SAFE") == 0)
        return read_safe(loader, value, transform);
    if (strcasecmp(text_of(key), "COMMAND") == 0)
        return apr_tokenize_to_argv(text_of(value), &transform->argv, loader->pool) == APR_SUCCESS ||
               complain(loader, value, "cannot split COMMAND: ", text_of(value));
    return complain(loader, key, "unknown key ", text_of(key));
}

static bool read_transform(struct loader *loader, const yaml_node_pair_t *pair, const struct transform **list)
{
    const yaml_node_t *name = node_at(loader, pair->key), *settings = node_at(loader, pair->value);
    struct transform *transform = apr_pcalloc(loader->pool, sizeof *transform);
    bool has_type = false;
    if (settings->type != YAML_MAPPING_NODE)
        return complain(loader, name, "expected TYPE and COMMAND under ", text_of(name));
    for (pair = settings->data.mapping.pairs.start; pair < settings->data.mapping.pairs.top; pair++) {
        if (!read_setting(loader, pair, transform, &has_type))
            return false;
    }
    if (!has_type || !transform->argv || !transform->argv[0])
        return complain(loader, name, "TYPE and COMMAND are required in ", text_of(name));
    transform->name = apr_pstrdup(loader->pool, text_of(name));
    transform->next = *list;
    *list = transform;
    return true;
}

static bool read_document(struct loader *loader, const struct transform **list)
{
    const yaml_node_t *root = yaml_document_get_root_node(&loader->document), *all = NULL;
    if (!root || root->type != YAML_MAPPING_NODE)
        return failure(loader->err, "%s: expected VERSION and TRANSFORMATIONS", loader->path);
    for (yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = node_at(loader, pair->key);
        if (strcasecmp(text_of(key), "TRANSFORMATIONS") == 0)
            all = node_at(loader, pair->value);
        else if (strcasecmp(text_of(key), "VERSION") != 0)
            return complain(loader, key, "unknown key ", text_of(key));
    }
    if (!all || all->type != YAML_MAPPING_NODE)
        return complain(loader, all ? all : root, "expected a map of names under ", "TRANSFORMATIONS");
    for (yaml_node_pair_t *pair = all->data.mapping.pairs.start; pair < all->data.mapping.pairs.top; pair++) {
        if (!read_transform(loader, pair, list))
            return false;
    }
    return true;
}

bool transforms_load(const char *path, apr_pool_t *pool, const struct transform **list, struct error *err)
{
    struct loader loader = {.path = path, .pool = pool, .err = err};
    yaml_parser_t parser;
    FILE *file = fopen(path, "re");
    if (!file)
        return failure(err, "cannot open %s: %m", path);
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_file(&parser, file);
    bool ok = yaml_parser_load(&parser, &loader.document);
    if (ok) {
        ok = read_document(&loader, list);
        yaml_document_delete(&loader.document);
    } else {
        error_set(err, STATUS_FAILED, "%s, line %zu: %s", path, parser.problem_mark.line + 1, parser.problem);
    }
    yaml_parser_delete(&parser);
    fclose(file);
    return ok;
}

const struct transform *transform_find(const struct transform *list, const char *name, bool is_output,
                                       struct error *err)
{
    while (list && (list->is_output != is_output || strcmp(list->name, name) != 0))
        list = list->next;
    if (!list)
        error_set(err, STATUS_BAD_REQUEST, "invalid request (unsupported %s #transform): %s",
                  is_output ? "output" : "input", name);
    return list;
}

bool transform_check_path(const struct transform *transform, const char *path, struct error *err)
{
    return !transform->safe || regexec(transform->safe, path, 0, NULL, 0) == 0 ||
           refuse(err, STATUS_BAD_REQUEST, "invalid request (path does not match safe regex): %s", path);
}
