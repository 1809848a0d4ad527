#include "cpu/conv/chain.h"

#include "cpu/conv/layer.h"
#include "cpu/machine.h"
#include "ir/inference.h"
#include "lower/rewrite.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

void infer_chain(Inference& inference) {
  Graph& region = inference.node().region();
  for (int i = 0; i < region.param_count(); ++i) region.param(i)->type = inference.in(i);
  infer(region);
  for (const Node* link : region.nodes()) {
    inference.checks().insert(inference.checks().end(), link->checks.begin(), link->checks.end());
  }
  inference.set(region.results()[0]->type);
}

bool is_depthwise(const Node& node) { return node.is(FusedConv::kOp) && Filters(node).is_depthwise(); }

bool may_exceed_cache(const Value* value) {
  double floats = 1;
  for (const Dim& size : value->dims()) floats *= static_cast<double>(size.upper_bound());
  return floats > static_cast<double>(cache_floats()) / 2;
}

// The weights of all the links must stay in the cache beside the bands.
bool can_be_link(const Node& node) {
  if (node.is_dynamic || !(node.is(FusedPool::kOp) || node.is(FusedConv::kOp))) return false;
  if (!is_float(node.output()->dtype())) return false;
  return node.is(FusedPool::kOp) ||
         (winograd_tile(node) == 0 && node.input(kGemmWeights)->constant()->count() <= cache_floats() / 4);
}

Node* next_link(const std::vector<Node*>& links) {
  const Node& last = *links.back();
  Node* next = last.output()->only_user();
  if (links.size() == kMaxLinks || last.input(kGemmResidual) != nullptr || next == nullptr) return nullptr;
  if (next->input(kGemmX) != last.output() || !can_be_link(*next) || !may_exceed_cache(last.output())) return nullptr;
  if (next->is(FusedPool::kOp) || is_depthwise(*next)) return links.size() == 1 ? next : nullptr;
  return is_depthwise(last) && Filters(*next).taps == 1 ? next : nullptr;
}

void join_chain(Node& first) {
  static const OpDef op{.name = kChain, .max_inputs = 2, .infer = infer_chain, .regions = 1};
  if (!can_be_link(first)) return;
  std::vector<Node*> links{&first};
  while (Node* next = next_link(links)) links.push_back(next);
  if (links.size() == 1) return;

  Node& last = *links.back();
  Values inputs{first.input(kGemmX)};
  if (last.input(kGemmResidual) != nullptr) inputs.push_back(last.input(kGemmResidual));
  Regions regions;
  Graph& region = *regions.emplace_back(std::make_unique<Graph>());
  for (const Value* input : inputs) region.add_param(input->type);
  Builder inner(region);
  Value* value = region.param(0);
  for (const Node* link : links) {
    Values operands = link->inputs();
    for (int i = kGemmWeights; i < std::ssize(operands); ++i) {
      if (operands[i]) operands[i] = i == kGemmResidual ? region.param(1) : inner.constant(*operands[i]->constant());
    }
    operands[kGemmX] = value;
    value = inner.copy(*link, operands).output();
  }
  region.set_results({value});

  Builder outer(last);
  outer.sources = first.sources;
  Node& chain = outer.node(op, inputs, {}, std::move(regions));
  for (const Node* link : links) chain.add_sources(*link);
  replace_node(last, chain.output());
}

}  // namespace

void join_chains(Graph& graph) { rewrite_nodes(graph, join_chain); }

}  // namespace treadle::core::cpu
