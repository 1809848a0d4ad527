#include "ir/model.h"

namespace treadle::core {

Model Model::clone() const {
  return {graph->clone(), input_names, output_names, precision, remarks, kernel_choices, keep_fp32, settings, metadata};
}

int find_port(const std::vector<std::string>& names, std::string_view name) {
  const auto bare = [](std::string_view text) { return text.ends_with(":0") ? text.substr(0, text.size() - 2) : text; };
  int found = -1;
  for (int i = 0; i < std::ssize(names); ++i) {
    if (names[i] == name) return i;
    if (found < 0 && bare(names[i]) == bare(name)) found = i;
  }
  return found;
}

}  // namespace treadle::core
