#include <unordered_map>

#include "base/text.h"
#include "ir/graph.h"

namespace treadle::core {
namespace {

class Printer {
 public:
  std::string print(const Graph& graph, const std::string& indent) {
    std::string text = fmt::format("{}({})\n", indent, define(graph.params()));
    for (const Node* node : graph.nodes()) {
      if (node->is(op::Const)) continue;  // shown where it is read
      const std::string inputs = mention(node->inputs());
      text += fmt::format("{}  {} = {}({})", indent, define(node->outputs()), node->op().name, inputs);
      for (const Attr& attr : node->attrs.all())
        if (!(Attrs{attr} == Attrs{*node->op().attrs.find(attr.name)})) text += " " + to_string(attr);
      text += node->sources.empty() ? "\n" : fmt::format("  # {}\n", node->sources[0]);
      for (int i = 0; i < node->region_count(); ++i) text += print(node->region(i), indent + "    ");
    }
    return text + fmt::format("{}  return {}\n", indent, mention(graph.results()));
  }

 private:
  std::string define(const Values& values) {
    std::vector<std::string> words;
    for (const Value* value : values) {
      const size_t number = numbers_.emplace(value, numbers_.size()).first->second;
      const auto& contents = value->type.contents;
      words.push_back(fmt::format("%{}: {}{}", number, value->type, contents ? " " + to_string(*contents) : ""));
    }
    return joined(words);
  }

  std::string mention(const Values& values) {
    std::vector<std::string> words;
    for (const Value* value : values) {
      if (!value)
        words.emplace_back("_");
      else if (!value->producer(op::Const))
        words.push_back(fmt::format("%{}", numbers_[value]));
      else if (value->constant()->count() <= 8)
        words.push_back(fmt::format("{{{}}}", joined(value->constant()->doubles())));
      else
        words.push_back(to_string(value->type));
    }
    return joined(words);
  }

  std::unordered_map<const Value*, size_t> numbers_;
};

}  // namespace

std::string to_string(const Graph& graph) { return Printer().print(graph, ""); }

}  // namespace treadle::core
