#pragma once

#include <string_view>

#include "import/import.h"
#include "import/tensorflow/ports.h"

namespace treadle::core::tensorflow {

class Variables;

// `variables` is null for a frozen graph. The names in `options` are not read: `ports` has them.
Model import_graph(const schema::GraphDef& def, const Ports& ports, const ImportOptions& options, Variables* variables);

// From the bytes of a frozen graph's file.
Model read_graph_def(std::string_view bytes, const ImportOptions& options);

}  // namespace treadle::core::tensorflow
