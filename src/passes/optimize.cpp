#include "passes/optimize.h"

#include <unordered_set>

#include "ir/inference.h"
#include "passes/attention/rewrites.h"
#include "passes/attention/score_path.h"
#include "passes/cells/loop_cells.h"
#include "passes/cleanup/group_norms.h"
#include "passes/cleanup/quantization.h"
#include "passes/common_code.h"
#include "passes/detection/suppression_loops.h"
#include "passes/rewrite.h"
#include "passes/upgrade.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

constexpr std::string_view kCommonCode = "common_code";
// No model comes near this. It keeps two rewrites that undo each other from hanging a build.
constexpr int kMaxRounds = 64;

bool is_same(const Type& a, const Type& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.contents == b.contents && a.is_blank == b.is_blank &&
         static_cast<bool>(a.constant) == static_cast<bool>(b.constant);
}

class Driver {
 public:
  Driver(Model& model, int64_t max_rewrites) : model_(model), budget_(max_rewrites) { counts_.emplace(kCommonCode, 0); }

  // Adds rewrites to those in use, and runs them all until none fires.
  void run_stage(std::initializer_list<Rewrites> families) {
    for (const Rewrites& family : families) {
      for (const Rewrite& rewrite : family) {
        rewrites_.push_back(rewrite);
        counts_.emplace(rewrite.name, 0);
      }
    }
    settle(*model_.graph);
  }

  const RewriteCounts& counts() const { return counts_; }

 private:
  // The nodes whose types may be out of date.
  using Stale = std::unordered_set<const Node*>;

  bool settle(Graph& graph) {
    int rounds = 0;
    graph.erase_dead();
    while (rounds < kMaxRounds && budget_ != 0 && run_round(graph)) ++rounds;
    return rounds > 0;
  }

  bool run_round(Graph& graph) {
    bool changed = false;
    Stale stale;
    CommonCode common_code;
    Traversal walk(graph, model_.remarks);
    for (Node* node : graph.nodes()) {
      if (!node->is_erased()) changed |= visit(*node, walk, stale, common_code);
      walk.leave(*node);
    }
    graph.erase_dead();
    graph.sweep();
    return changed;
  }

  bool visit(Node& node, Traversal& walk, Stale& stale, CommonCode& common_code) {
    if (stale.contains(&node)) reinfer(node, stale);
    const bool regions_changed = settle_regions(node);
    if (regions_changed) reinfer(node, stale);
    std::vector<Node*> readers;
    for (const Value* output : node.outputs())
      readers.insert(readers.end(), output->users().begin(), output->users().end());
    Site site(node, walk);
    if (budget_ == 0 || !is_used(node) || !rewrite(site, common_code)) return regions_changed;
    stale.insert(readers.begin(), readers.end());
    return true;
  }

  bool settle_regions(const Node& node) {
    bool changed = false;
    for (int i = 0; i < node.region_count(); ++i) changed |= settle(node.region(i));
    return changed;
  }

  static void reinfer(Node& node, Stale& stale) {
    std::vector<Type> before;
    for (const Value* output : node.outputs()) before.push_back(output->type);
    infer(node);
    for (const Value* output : node.outputs())
      if (!is_same(output->type, before[output->index()])) stale.insert(output->users().begin(), output->users().end());
  }

  bool rewrite(Site& site, CommonCode& common_code) {
    if (const Node* earlier = common_code.find_or_add(site.node))
      return site.replace(earlier->outputs()) && fired(kCommonCode);
    for (const Rewrite& rewrite : rewrites_)
      if (rewrite.apply(site)) return fired(rewrite.name);
    return false;
  }

  bool fired(std::string_view name) {
    ++counts_.find(name)->second;
    if (budget_ > 0 && --budget_ == 0) model_.remarks.push_back(fmt::format("the last rewrite was {}", name));
    return true;
  }

  Model& model_;
  int64_t budget_;
  Rewrites rewrites_;
  RewriteCounts counts_;
};

}  // namespace
}  // namespace treadle::core::passes

namespace treadle::core {

Model upgraded(Model model) {
  using namespace passes;
  bool has_attention = false;
  for_each_node(*model.graph, [&](const Node& node) {
    const auto path = read_score_path(node);
    has_attention |= path && path->obstacle.empty();
  });
  if (!has_attention) return model;
  Driver(model, -1).run_stage({no_op_rewrites(), movement_rewrites(), attention_rewrites()});
  model.graph->sweep();
  infer(*model.graph);
  return model;
}

RewriteCounts optimize(Model& model, int64_t max_rewrites) {
  using namespace passes;
  Driver driver(model, max_rewrites);
  driver.run_stage({folding_rewrites(), float_size_rewrites(), no_op_rewrites(), movement_rewrites(), slice_rewrites(),
                    restacking_rewrites(), list_rewrites(), activation_rewrites(), norm_rewrites(),
                    loop_port_rewrites(), loop_count_rewrites(), loop_raising_rewrites(), quantization_rewrites()});
  driver.run_stage({cell_rewrites(), unrolled_rewrites(), recurrence_rewrites(), suppression_rewrites()});
  // These wait, since they would take fills, constants and products out of the patterns above.
  driver.run_stage(
      {hoisting_rewrites(), broadcast_rewrites(), weight_rewrites(), direction_rewrites(), integer_matmul_rewrites()});
  driver.run_stage({attention_rewrites(), group_norm_rewrites()});
  explain_attention(*model.graph, model.remarks);
  explain_loops(*model.graph, model.remarks);
  model.graph->sweep();
  infer(*model.graph);
  return driver.counts();
}

}  // namespace treadle::core
