/* The little of XML that S3's replies need. No state; results live in the pool given. */
#pragma once

#include "base/buffer.h"

#include <apr_xml.h>

/* NULL unless the text is well formed and its root has this name. */
const apr_xml_elem *xml_parse(const struct buffer *text, const char *root, apr_pool_t *pool);

/* The text in the first child of this name; empty if there is none. */
char *xml_child_text(const apr_xml_elem *parent, const char *name, apr_pool_t *pool);
