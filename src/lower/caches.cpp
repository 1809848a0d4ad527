#include "lower/caches.h"

#include <algorithm>

#include "ir/inference.h"
#include "lower/attention.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

using enum Attention::Input;

constexpr int kKeysAxis = 2;

// The tie whose output is this operand of an Attention, if it is a cache.
std::optional<Tie> cache_behind(const Value* present, const std::vector<Tie>& ties) {
  const Graph& graph = present->graph();
  const Node* joined = present->producer(op::Concat);
  if (!joined || joined->inputs().size() != 2 || normalize_axis(joined->attrs.integer("axis"), 4) != kKeysAxis)
    return {};
  const Value* past = joined->input(0);
  if (past->producer() || past->is_result() || data_uses(past) != 1 || present->users().size() != 1) return {};
  if (!past->type.has_rank() || !joined->input(1)->type.has_rank() || std::ranges::count(graph.results(), present) != 1)
    return {};
  for (const Tie& tie : ties) {
    if (graph.param(tie.input) == past && graph.results()[tie.output] == present) return tie;
  }
  return {};
}

// An Attention whose keys and values are both caches.
struct Reader {
  Node* attention;
  Tie ties[2];

  Value* past(int operand) const { return attention->input(operand)->producer()->input(0); }
  Value* added(int operand) const { return attention->input(operand)->producer()->input(1); }
};

std::vector<Reader> find_readers(const Graph& graph, const std::vector<Tie>& ties, const CacheFormat& format) {
  std::vector<Reader> readers;
  for (Node* node : graph.nodes()) {
    if (!node->is(op::Attention) || !can_fuse_attention(*node)) continue;
    const auto keys = cache_behind(node->input(kKey), ties), values = cache_behind(node->input(kValue), ties);
    if (!keys || !values) continue;
    const Reader reader{node, {*keys, *values}};
    const Reader& first = readers.empty() ? reader : readers.front();
    const auto suits = [&](int operand) {
      const Dim& head = reader.past(operand)->dims()[3];
      return head.is_constant() && head.value() % format.head_multiple == 0 && head.value() <= format.largest_head &&
             reader.past(operand)->dims()[kKeysAxis].symbol_id() &&
             reader.past(operand)->dims()[kKeysAxis] == reader.past(kKey)->dims()[kKeysAxis] &&
             reader.added(operand)->dims()[kKeysAxis] == first.added(kKey)->dims()[kKeysAxis];
    };
    if (suits(kKey) && suits(kValue)) readers.push_back(reader);
  }
  return readers;
}

bool locate_appended(CachedModel& cached, const Reader& reader) {
  const Dim& count = reader.added(kKey)->dims()[kKeysAxis];
  if (count.is_constant()) cached.appended = count.value();
  if (count.is_constant() || count == reader.past(kKey)->dims()[kKeysAxis]) return count.is_constant();
  for (const Value* param : cached.model.graph->params()) {
    const Dims dims = param->type.shape.value_or(Dims());
    cached.appended_input = param->index();
    cached.appended_axis = static_cast<int>(std::ranges::find(dims, count) - dims.begin());
    if (cached.appended_axis < std::ssize(dims)) return true;
  }
  return false;
}

Value* add_buffer(Model& model, const Tie& tie, const Dim& capacity, const CacheFormat& format) {
  Dims dims = model.graph->param(tie.input)->dims();
  dims[kKeysAxis] = capacity;
  if (format.is_time_major) std::rotate(dims.begin(), dims.begin() + kKeysAxis, dims.begin() + kKeysAxis + 1);
  model.input_names.push_back("the cache of " + model.input_names[tie.input]);
  return model.graph->add_param(Type(format.dtype, dims));
}

// Unless a mask joins them, the layers' lengths are different dimensions.
Values add_lengths(CachedModel& cached) {
  Model& model = cached.model;
  Dims dims;
  Values lengths;
  for (const Tie& tie : cached.caches) {
    const Dim length = model.graph->param(tie.input)->dims()[kKeysAxis];
    cached.length_of.push_back(std::ranges::find(dims, length) - dims.begin());
    if (cached.length_of.back() < dims.size()) continue;
    dims.push_back(length);
    model.input_names.push_back("the length of " + model.input_names[tie.input]);
    lengths.push_back(model.graph->add_param(Type(DType::i64, {1})));
  }
  return lengths;
}

}  // namespace

std::optional<CachedModel> cache_in_place(const Model& model, const std::vector<Tie>& ties, const CacheFormat& format) {
  CachedModel cached{model.clone()};
  Graph& graph = *cached.model.graph;
  const std::vector<Reader> readers = find_readers(graph, ties, format);
  if (readers.empty() || !locate_appended(cached, readers.front())) return std::nullopt;
  const Dim capacity = Dim::symbol("capacity");
  Values buffers;
  for (const Reader& reader : readers) {
    for (const Tie& tie : reader.ties) {
      cached.caches.push_back(tie);
      buffers.push_back(add_buffer(cached.model, tie, capacity, format));
    }
  }
  const Values lengths = add_lengths(cached);

  Builder end(graph);
  Values results = graph.results();
  for (const Tie& tie : cached.caches) results[tie.output] = end.constant(Tensor(results[tie.output]->dtype(), {0}));
  graph.set_results(results);

  auto buffer = buffers.begin();
  for (const Reader& reader : readers) {
    Node& node = *reader.attention;
    Builder b(node);
    Values inputs = node.inputs();
    inputs.resize(FusedAttention::kCachedSize + 1);
    inputs[kKey] = reader.added(kKey);
    inputs[kValue] = reader.added(kValue);
    inputs[FusedAttention::kCached] = lengths[cached.length_of[buffer - buffers.begin()]];
    inputs[FusedAttention::kKeyCache] = *buffer++;
    inputs[FusedAttention::kValueCache] = *buffer++;
    if (inputs[kBias] || inputs[kMask])
      inputs[FusedAttention::kCachedSize] = axis_size(b, reader.past(kKey), kKeysAxis);
    graph.replace(node.output(),
                  CachedAttention::add(b, Attention::of(node.attrs), inputs, format.is_time_major).output());
  }
  graph.erase_dead();
  // A size that nothing shares may change with no kernel bound again, so one recording serves every length.
  for (const Tie& tie : cached.caches) {
    Value* past = graph.param(tie.input);
    if (!past->is_used()) (*past->type.shape)[kKeysAxis] = Dim::symbol();
  }
  graph.sweep();
  infer(graph);
  return cached;
}

}  // namespace treadle::core::lower
