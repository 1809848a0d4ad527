// Runs shape rules, and tidies what they return.
#include <algorithm>

#include "base/text.h"
#include "ir/inference.h"
#include "ir/polynomial.h"

namespace treadle::core {
namespace {

// A longer expression becomes a symbol, so that sizes cannot grow without bound along a deep network.
constexpr int64_t kMaxSizeWeight = 96;
// Inference runs again and again, so it folds only what is cheap.
constexpr int64_t kMaxFoldedInput = 1024;

std::string describe_inputs(const Inference& context) {
  constexpr int kListed = 8;
  std::vector<std::string> types;
  for (int i = 0; i < std::min(context.input_count(), kListed); ++i)
    if (context.has(i)) types.push_back(to_string(context.in(i)));
  if (types.empty() || context.node().region_count() > 0) return {};
  return fmt::format("\n  the input{} {}", types.size() == 1 ? " is" : "s are", joined(types));
}

void check_limits(const Type& type) {
  if (!type.has_rank()) return;
  require(type.rank() <= kMaxRank, "the result would have {} axes; the limit is {}", type.rank(), kMaxRank);
  if (type.is_list) return;
  Shape least;
  for (const Dim& dim : type.dims()) least.push_back(dim.is_constant() ? dim.value() : 1);
  checked_bytes(type.dtype, least);
}

void apply_rule(Inference& context) {
  const OpDef& op = context.node().op();
  try {
    for (int i = 0; i < context.input_count() && op.regions == 0; ++i) {
      const bool wants_list = i < 32 && (op.list_inputs >> i & 1U) != 0;
      require(!context.has(i) || context.in(i).is_list == wants_list, "input {} must be a {}", i,
              wants_list ? "list" : "tensor");
    }
    op.infer(context);
    for (const Type& type : context.outputs()) check_limits(type);
  } catch (const Error& error) {
    fail("{}: {}{}", context.node().label(), error.what(), describe_inputs(context));
  }
}

// Symbols that a rule made (its own, or its regions') mean nothing to later nodes, except as whole sizes of
// the outputs, from which the runtime reads them.
class NewSymbols {
 public:
  bool mentioned_in(const Dim& dim) const {
    if (dim.is_constant()) return false;
    const Dims symbols = dim.symbols();
    return std::any_of(symbols.begin(), symbols.end(),
                       [&](const Dim& symbol) { return *symbol.symbol_id() >= first_; });
  }
  bool is_opaque(const Dim& dim) const { return Polynomial::weight_of(dim) > kMaxSizeWeight || mentioned_in(dim); }

  // True if the type has a size that only running the node can tell.
  bool hide_in(Type& type) {
    if (type.contents &&
        std::any_of(type.contents->begin(), type.contents->end(), [&](const Dim& dim) { return is_opaque(dim); }))
      type.contents.reset();
    if (!type.has_rank()) return true;
    bool hidden = false;
    for (Dim& dim : *type.shape) {
      if (!is_opaque(dim)) continue;
      dim = type.is_list ? Dim(Type::kVaries) : stand_in(dim);
      hidden = true;
    }
    return hidden;
  }

 private:
  Dim stand_in(const Dim& dim) {
    for (const auto& [hidden, symbol] : stand_ins_)
      if (hidden == dim) return symbol;
    return stand_ins_.emplace_back(dim, Dim::symbol()).second;
  }

  int64_t first_ = Dim::next_symbol_id();
  std::vector<std::pair<Dim, Dim>> stand_ins_;
};

// Makes `contents` and `constant` agree with each other and with the shape.
void reconcile_value(Type& type) {
  const std::optional<Shape> shape = type.fixed_shape();
  if (type.constant && shape == type.constant.shape && type.dtype == type.constant.dtype) {
    type = Type::of_constant(type.constant);
    return;
  }
  type.constant = {};
  if (!type.contents) return;
  if (!shape || is_float(type.dtype) || shape->count() > kSmallTensor || shape->count() != std::ssize(*type.contents))
    type.contents.reset();
  else if (const std::optional<Ints> values = to_ints(*type.contents))
    type = Type::of_constant(Tensor::from_ints(type.dtype, *shape, *values));
}

bool has_unknown_size_input(const Node& node) {
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    const Value* input = node.input(i);
    if (input && node.op().is_size_input(i) && !input->constant() && !input->type.contents) return true;
  }
  return false;
}

bool is_cheap_to_fold(const Node& node) {
  if (node.is_dynamic || node.inputs().empty()) return false;
  const auto fits = [&](const Value* value, int64_t limit) {
    const std::optional<Shape> shape = value->type.fixed_shape();
    return shape && (node.op().has(kView) || shape->count() <= limit);
  };
  for (const Value* input : node.inputs())
    if (input && !(input->constant() && fits(input, kMaxFoldedInput))) return false;
  for (int i = 0; i < node.output_count(); ++i)
    if (node.output(i)->constant() || !fits(node.output(i), kSmallTensor)) return false;
  return true;
}

}  // namespace

void infer(Node& node) {
  std::vector<const Type*> inputs;
  inputs.reserve(node.inputs().size());
  for (const Value* input : node.inputs()) inputs.push_back(input ? &input->type : nullptr);
  NewSymbols symbols;
  Inference context(node, std::move(inputs));
  apply_rule(context);

  node.checks = std::move(context.checks());
  const size_t uncheckable = std::erase_if(node.checks, [&](const SizeCheck& check) {
    return symbols.mentioned_in(check.a) || symbols.mentioned_in(check.b);
  });
  node.is_dynamic =
      uncheckable > 0 || node.op().has(kSizesItself) || !context.ranks_known() || has_unknown_size_input(node);
  node.resize_outputs(context.outputs().size());
  for (int i = 0; i < node.output_count(); ++i) {
    Type& type = context.outputs()[i];
    node.is_dynamic |= symbols.hide_in(type) || type.is_list;
    reconcile_value(type);
    node.output(i)->type = std::move(type);
  }
  if (!is_cheap_to_fold(node)) return;
  if (const auto results = fold(node))
    for (int i = 0; i < node.output_count(); ++i) node.output(i)->type = Type::of_constant((*results)[i]);
}

void infer(Graph& graph) {
  for (Node* node : graph.nodes()) infer(*node);
}

std::vector<Type> infer_outputs(const Node& node, std::vector<const Type*> inputs) {
  Inference context(node, std::move(inputs));
  apply_rule(context);
  return std::move(context.outputs());
}

}  // namespace treadle::core
