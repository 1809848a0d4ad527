// A decoding Loop's keys and values, which it carries and makes longer on every iteration, become caches.
#include <algorithm>

#include "ir/inference.h"
#include "lower/attention.h"
#include "lower/caches.h"
#include "lower/decompose.h"
#include "lower/rewrite.h"
#include "ops/compose.h"
#include "ops/control_flow.h"

namespace treadle::core::lower {
namespace {

using enum Attention::Input;

constexpr int kKeysAxis = 2;
constexpr int64_t kFewestSpareKeys = 64;

const Node* appending(const Node& attention, int operand) { return attention.input(operand)->producer(op::Concat); }

// The carried port that this operand of an Attention appends to, if nothing else reads its data.
std::optional<size_t> port_behind(const Node& attention, int operand, const LoopPorts& ports,
                                  const CacheFormat& format) {
  const Node* joined = appending(attention, operand);
  if (!joined || joined->inputs().size() != 2 || normalize_axis(joined->attrs.integer("axis"), 4) != kKeysAxis)
    return {};
  const Value *past = joined->input(0), *present = joined->output();
  const size_t port = past->index() - LoopPorts::carried_param(0);
  const Values& results = attention.graph().results();
  if (past->producer() || port >= ports.carried.size() || results[LoopPorts::carried_result(port)] != present)
    return {};
  if (past->is_result() || data_uses(past) != 1 || data_uses(present) != 1 || std::ranges::count(results, present) != 1)
    return {};
  if (!ports.carried[port]->type.has_rank() || !joined->input(1)->type.has_rank()) return {};
  const Dim& head = ports.carried[port]->dims()[3];
  const bool suits =
      head.is_constant() && head.value() % format.head_multiple == 0 && head.value() <= format.largest_head;
  return suits ? std::optional(port) : std::nullopt;
}

// Pairs of keys and values, which all start equally long and gain equally many.
std::vector<size_t> find_caches(const Graph& body, const LoopPorts& ports, const CacheFormat& format) {
  std::vector<size_t> caches;
  std::optional<std::pair<Dim, Dim>> lengths;
  for (const Node* node : body.nodes()) {
    if (!node->is(op::Attention) || !can_fuse_attention(*node)) continue;
    const auto keys = port_behind(*node, kKey, ports, format), values = port_behind(*node, kValue, ports, format);
    if (!keys || !values) continue;
    const auto lengths_of = [&](size_t port, int operand) {
      return std::pair(ports.carried[port]->dims()[kKeysAxis], appending(*node, operand)->input(1)->dims()[kKeysAxis]);
    };
    if (!lengths) lengths = lengths_of(*keys, kKey);
    if (lengths_of(*keys, kKey) == lengths && lengths_of(*values, kValue) == lengths)
      caches.insert(caches.end(), {*keys, *values});
  }
  return caches;
}

// The first iteration always finds them full, so it is the loop's own memory that is written.
Values with_room(Builder& b, const Values& caches, Value* wanted) {
  Value* capacity = axis_size(b, caches[0], kKeysAxis);
  const auto grow = [&](Builder& inner) {
    Value* more = add(inner, sub(inner, mul(inner, wanted, 2.0), capacity), static_cast<double>(kFewestSpareKeys));
    Value* pads = int_vector(inner, {inner.ints({0, 0, 0, 0, 0, 0}), more, inner.integer(0)});
    Values larger;
    for (Value* cache : caches) larger.push_back(inner.op(op::Pad, {cache, pads}));
    return larger;
  };
  return build_if(b, b.op(op::Less, {capacity, wanted}), grow, [&](Builder&) { return caches; });
}

// Sizes that were read from tensors that no longer hold data come from where their symbols first stand.
void read_sizes_at_origins(Graph& graph) {
  SymbolOrigins origins;
  for (Value* param : graph.params()) origins.note(param);
  for (Node* node : graph.nodes()) {
    Builder b(*node);
    const bool is_known = node->op().has(kShapeOnly) && node->output()->type.contents;
    if (Value* sizes = is_known ? sizes_like(b, node->output()->type, origins) : nullptr)
      graph.replace(node->output(), sizes);
    for (Value* output : node->outputs()) origins.note(output);
  }
}

class CachedLoop {
 public:
  CachedLoop(const Node& loop, std::vector<size_t> caches) : body_(loop.region()), caches_(std::move(caches)) {}

  // The last carried value is the caches' length. The old body gets stand-ins of which only the shape is read.
  LoopResults iterate(Builder& b, const LoopArguments& arguments) const {
    Value* length = arguments.carried.back();
    Value* keys = axis_size(b, fill(b, int_vector(b, {b.integer(0), length}), DType::u8, 0), 1);
    Values params{arguments.index}, buffers, pasts;
    params.insert(params.end(), arguments.carried.begin(), arguments.carried.end() - 1);
    for (const size_t port : caches_) {
      Value* buffer = buffers.emplace_back(arguments.carried[port]);
      Value* shape = int_vector(b, {axis_sizes(b, buffer, 0, kKeysAxis), keys, axis_size(b, buffer, 3)});
      params[LoopPorts::carried_param(port)] = pasts.emplace_back(fill(b, shape, DType::f32, 0));
    }
    params.insert(params.end(), arguments.sliced.begin(), arguments.sliced.end());
    params.insert(params.end(), arguments.invariant.begin(), arguments.invariant.end());
    const Values results = b.inline_region(body_, params);
    const auto first_stacked = results.begin() + std::ssize(arguments.carried);
    LoopResults next{results[0], {results.begin() + 1, first_stacked}, {first_stacked, results.end()}};

    for (size_t i = 0; i < caches_.size(); i += 2) {
      const auto readers = next.carried[caches_[i]]->users();
      Node& attention = **std::ranges::find_if(readers, [](const Node* node) { return node->is(op::Attention); });
      Builder here(attention);
      Values inputs = attention.inputs();
      inputs.resize(FusedAttention::kCachedSize + 1);
      for (const int operand : {kKey, kValue}) inputs[operand] = appending(attention, operand)->input(1);
      if (i == 0) {
        next.carried.push_back(add(here, length, axis_size(here, inputs[kKey], kKeysAxis)));
        buffers = with_room(here, buffers, next.carried.back());
      }
      inputs[FusedAttention::kKeyCache] = buffers[i];
      inputs[FusedAttention::kValueCache] = buffers[i + 1];
      inputs[FusedAttention::kCached] = unsqueeze(here, length, {0});
      if (inputs[kBias] || inputs[kMask]) inputs[FusedAttention::kCachedSize] = keys;
      Value* mixed = CachedAttention::add(here, Attention::of(attention.attrs), inputs, false).output();
      b.graph().replace(attention.output(), mixed);
      std::ranges::replace(next.carried, attention.output(), mixed);
      std::ranges::replace(next.stacked, attention.output(), mixed);
    }
    for (size_t i = 0; i < caches_.size(); ++i) next.carried[caches_[i]] = buffers[i];
    return next;
  }

 private:
  const Graph& body_;
  std::vector<size_t> caches_;
};

void cache_loop(Node& node, const CacheFormat& format) {
  if (!node.is(op::Loop)) return;
  LoopPorts ports = LoopPorts::of(node);
  const std::vector<size_t> caches = find_caches(node.region(), ports, format);
  if (caches.empty()) return;
  Builder b(node);
  const size_t carried = ports.carried.size();
  ports.carried.push_back(axis_size(b, ports.carried[caches[0]], kKeysAxis));
  for (const size_t port : caches) ports.carried[port] = cast(b, ports.carried[port], format.dtype);
  const CachedLoop cached(node, caches);
  const Node& loop = build_loop(
      b, ports, [&](Builder& inner, const LoopArguments& arguments) { return cached.iterate(inner, arguments); });
  read_sizes_at_origins(loop.region());
  Values outputs = loop.outputs();
  for (const size_t port : caches)
    outputs[port] = cast(b, slice_between(b, outputs[port], kKeysAxis, b.integer(0), outputs[carried]), DType::f32);
  outputs.erase(outputs.begin() + static_cast<ptrdiff_t>(carried));
  for (int i = 0; i < node.output_count(); ++i) node.graph().replace(node.output(i), outputs[i]);
}

}  // namespace

void cache_in_loops(Graph& graph, const CacheFormat& format) {
  if (has_op(graph, op::Loop) && has_op(graph, op::Attention))
    rewrite_nodes(graph, [&](Node& node) { cache_loop(node, format); });
}

}  // namespace treadle::core::lower
