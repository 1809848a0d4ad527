#pragma once

#include "treadle/inspect.h"

// The one function of the HTML module, which holds Graphviz so that the core need not load it.
extern "C" void treadle_write_html(const treadle::HtmlPage& page, const std::string& path);
