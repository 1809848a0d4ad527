#include "api/baked_sizes.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "ir/formula.h"
#include "ops/recurrent.h"
#include "treadle/utility.h"

namespace treadle::core {
namespace {

using Words = std::vector<std::string>;

// Whether the size is dynamic and follows from the inputs' own.
bool is_free(const Graph& graph, const Dim& size) {
  const auto is_declared = [&](const Dim& symbol) {
    return std::ranges::any_of(graph.params(), [&](const Value* x) {
      return x->type.has_rank() && std::ranges::count(x->dims(), symbol) > 0;
    });
  };
  return !size.is_constant() && std::ranges::all_of(size.symbols(), is_declared);
}

// Shape rules leave many checks that hold for all sizes, or for all multiples of some number, and only could not be
// proved. So the check is tried.
bool allows_one_size(const SizeCheck& check) {
  Ints code;
  encode_formula(check.a - check.b, [](const Dim&) { return 0; }, code);
  try {
    const auto holds = [&](int64_t size) { return evaluate_formula(code, &size) == 0; };
    return std::ranges::count_if(std::array<int64_t, 5>{2, 12, 64, 192, 480}, holds) <= 1;
  } catch (const Error&) {  // an overflow
    return false;
  }
}

// The axis on which a Reshape puts a number in place of a dynamic dimension, while keeping the axes after some point as
// they are. With a -1 beside it that can succeed for other sizes too, and then scrambles the rows.
std::optional<int> overwritten_axis(const Node& node) {
  if (!node.is(op::Reshape) || node.is_dynamic || node.checks.empty()) return std::nullopt;
  const std::span<const Dim> from = node.input(0)->dims();
  const std::span<const Dim> to = node.output()->dims();
  std::optional<int> found;
  for (size_t axis = 0; axis < std::min(from.size(), to.size()); ++axis) {
    if (!found && to[axis].is_constant() && is_free(node.graph(), from[axis])) found = static_cast<int>(axis);
    const bool has_rest = axis + 1 < std::min(from.size(), to.size());
    if (found && has_rest && product(from.subspan(axis + 1)) == product(to.subspan(axis + 1))) return found;
  }
  return std::nullopt;
}

void find_in_nodes(const Graph& graph, Words& warnings) {
  Dims reported;
  const auto warn = [&](const Node& node, const Dim& size, const std::string& detail) {
    const Dims symbols = size.symbols();
    if (std::ranges::find_first_of(symbols, reported) != symbols.end()) return;
    reported.insert(reported.end(), symbols.begin(), symbols.end());
    warnings.push_back(fmt::format(
        "{} is declared dynamic, but {} has a size baked in: {}; export the model again with that size dynamic",
        joined(symbols, " or "), node.label(), detail));
  };
  for (const Node* node : graph.nodes()) {
    if (const std::optional<int> axis = overwritten_axis(*node)) {
      const Dim& size = node->input(0)->dims()[*axis];
      warn(*node, size, fmt::format("it is right only for {} = {}", size, node->output()->dims()[*axis]));
    }
    for (const SizeCheck& check : node->checks) {
      const bool pins = check.kind == SizeCheck::kEqual && (check.a.is_constant() || check.b.is_constant());
      if (pins && is_free(graph, check.a - check.b) && allows_one_size(check))
        warn(*node, check.a - check.b, fmt::format("it needs {} = {}", check.a, check.b));
    }
  }
}

void find_in_inputs(const Graph& graph, Words& warnings) {
  const Values inputs = graph.params();
  const auto main = std::ranges::find_if(inputs, [](const Value* x) { return x->type.has_rank() && x->rank() >= 2; });
  if (main == inputs.end()) return;
  const Value& x = **main;
  const std::string remedy =
      fmt::format("--shape {}=... with a word for that size can make it dynamic", utility::shell_word(x.name));
  for (const Node* node : graph.nodes()) {
    if (!is_recurrent(*node) || !node->output()->dims()[0].is_constant()) continue;
    warnings.push_back(fmt::format("the length is baked in: the recurrence always takes {} steps; {}",
                                   node->output()->dims()[0], remedy));
    break;
  }
  if (x.dims()[0].is_constant() && (x.type.fixed_shape() || x.dims()[0] == 1))
    warnings.push_back(fmt::format("the batch is baked in: '{}' is {}; {}", x.name, x.type, remedy));
}

}  // namespace

Words baked_sizes(const Model& model, bool blames_inputs) {
  Words warnings;
  find_in_nodes(*model.graph, warnings);
  if (blames_inputs) find_in_inputs(*model.graph, warnings);
  return warnings;
}

void report_baked_sizes(const Model& model, bool blames_inputs) {
  for (const std::string& warning : baked_sizes(model, blames_inputs)) notice(warning);
}

}  // namespace treadle::core
