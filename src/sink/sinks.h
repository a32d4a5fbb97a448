/* The kinds of sink. Each starts from a copy of `common`. */
#pragma once

#include "sink/sink.h"

struct sink *file_sink(const struct sink_request *request, const struct sink *common, struct error *err);
struct sink *stream_sink(const struct sink_request *request, const struct sink *common, struct error *err);
