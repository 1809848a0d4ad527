// Runs a model against saved outputs or another device, and traces a mismatch to its first source node.
#include "treadle/compare.h"

#include <algorithm>
#include <unordered_map>

#include "api/model_state.h"
#include "base/log.h"
#include "base/text.h"
#include "import/foreign.h"
#include "inspect/difference.h"
#include "lower/kept.h"
#include "ops/quantize.h"
#include "ops/recurrent.h"
#include "passes/optimize.h"
#include "treadle/utility.h"

namespace treadle::core::inspect {
namespace {

constexpr double kLargestHalf = 65504;

using Words = std::vector<std::string>;
using Results = std::unordered_map<const Value*, Tensor>;

bool is_gemm(const Node& node) {
  return is_recurrent(node) || node.is(op::MatMul) || node.is(op::Conv) || node.is(op::ConvTranspose);
}

std::string source_of(const Node& node) { return node.sources.empty() ? shown_op(node) : node.sources[0]; }

std::string label_of(const Node& node) { return fmt::format("'{}' ({})", source_of(node), shown_op(node)); }

// Where a model rounds its activations, the least difference can become a whole level.
Precision rounding_of(const Model& model) {
  Precision found = model.precision >= Precision::int8 ? model.precision : Precision::fp32;
  for_each_node(*model.graph, [&](const Node& node) {
    if (node.is(op::Quantize) && node.attrs.flag("fp8")) found = Precision::fp8;
    if (node.is_any({op::Quantize, op::DynamicQuantize}) ||
        (node.is(op::Dequantize) && node.attrs.flag("rounds_input")))
      found = std::max(found, Precision::int8);
  });
  return found;
}

class Comparison {
 public:
  Comparison(api::ModelState source, std::span<const treadle::Tensor> inputs, const Options& options,
             const Baseline& baseline)
      : path_(source.path), baseline_(baseline), own_(options), inputs_(inputs), model_(std::move(source.model)) {
    model_.precision = options.precision.value_or(model_.precision);
    model_.keep_fp32.insert(model_.keep_fp32.end(), options.keep_fp32.begin(), options.keep_fp32.end());
    read_expected();
    for (const Node* node : model_.graph->nodes())
      for (Value* value : node->outputs())
        if (!value->type.is_list && !value->constant()) interior_.push_back(value);
  }

  Verdict run() {
    // Returning a tensor changes how it is computed, so the verdict comes from a run that returns no others.
    const treadle::Engine engine = engine_for(checked_, own_);
    const Results found = results_of(checked_, engine);
    device_ = engine.device();
    // That engine has checked the names, and the model holds them for the rest.
    own_.keep_fp32.clear();
    // Which spares a second notice that the CPU computes in fp32.
    const bool is_narrow = device_ == Device::cuda || (device_ == Device::cpu && model_.precision == Precision::bf16);
    if (!is_narrow) own_.precision = Precision::fp32;
    tolerance_ = baseline_.tolerance.value_or(usual_tolerance(
        std::max({is_narrow ? model_.precision : Precision::fp32, rounding_of(model_), baseline_.precision})));
    Options other{baseline_.device.value_or(device_ == Device::cuda ? Device::cpu : Device::reference),
                  baseline_.precision, own_.threads};
    other.max_loop_trips = own_.max_loop_trips;
    const bool has_files = !expected_.empty();
    if (!has_files) expected_ = results_of(checked_, engine_for(checked_, other));

    bool matches = true, has_nans = false;
    for (size_t i = 0; i < checked_.size(); ++i) {
      const Tensor& tensor = found.at(checked_[i]);
      const Difference difference(tensor, expected_.at(checked_[i]), tolerance_);
      say("{}\t{}\t{}\t{}", difference.matches ? "ok" : "DIFFERS", names_[i], tensor, difference.description);
      matches &= difference.matches;
      has_nans |= Extremes(tensor).nans > 0;
    }
    if (!matches || has_nans || !has_files || model_.precision == Precision::fp16) matches &= trace(other, matches);
    say("{}: {} in {} against {}, with a tolerance of {:g}", matches ? "MATCH" : "MISMATCH", to_string(device_),
        to_string(model_.precision),
        has_files ? "the saved tensors" : to_string(other.device) + " in " + to_string(baseline_.precision),
        tolerance_);
    return {matches, report_};
  }

 private:
  template <class... Args>
  void say(fmt::format_string<const Args&...> format, const Args&... args) {
    report_ += fmt::format(format, args...) + "\n";
  }

  void read_expected() {
    names_ = model_.output_names;
    checked_ = model_.graph->results();
    require(baseline_.outputs.empty() || baseline_.outputs.size() == checked_.size(),
            "expected a tensor for each of the {} outputs, found {}", checked_.size(), baseline_.outputs.size());
    for (size_t i = 0; i < baseline_.outputs.size(); ++i)
      expected_[checked_[i]] = Tensor::copy_of(api::host_view(baseline_.outputs[i]));
    if (baseline_.tensors.empty()) return;
    Words names = names_;
    Values values = checked_;
    for (const Node* node : model_.graph->nodes()) {
      for (Value* value : node->outputs()) {
        names.push_back(value->name);
        values.push_back(value);
      }
    }
    if (expected_.empty()) {
      names_.clear();
      checked_.clear();
    }
    for (const auto& [name, tensor] : baseline_.tensors) {
      const int index = find_port(names, name);
      require(index >= 0, "the outputs need no tensor named '{}' outside loops; they are: {}", name,
              joined(model_.output_names));
      names_.push_back(name);
      expected_[checked_.emplace_back(values[index])] = Tensor::copy_of(api::host_view(tensor));
    }
  }

  treadle::Engine engine_for(const Values& wanted, const Options& options) {
    const Values own = model_.graph->results();
    model_.graph->set_results(wanted);
    Model model = model_.clone();
    model_.graph->set_results(own);
    model.output_names.assign(wanted.size(), "a traced tensor");
    // The reference runs the graph as it was read, so that it checks the passes too.
    if (options.device != Device::reference) optimize(model);
    return api::make_engine(path_, std::move(model), options);
  }

  Results results_of(const Values& wanted, const treadle::Engine& engine) const {
    Results results;
    progress(fmt::format("running on {}", to_string(engine.device())));
    treadle::Context context = engine.context();
    const std::span<const treadle::Tensor> outputs = context.run(inputs_);
    for (size_t i = 0; i < wanted.size(); ++i) results[wanted[i]] = Tensor::copy_of(api::host_view(outputs[i]));
    return results;
  }

  // Goes through the interior tensors. False if it finds a fault that the outputs may hide.
  bool trace(const Options& other, bool outputs_match) {
    if (interior_.empty()) return true;
    const Results found = results_of(interior_, engine_for(interior_, own_));
    Results truth = results_of(interior_, engine_for(interior_, other));
    const Value *diverging = nullptr, *first_nan = nullptr;
    bool has_new_specials = false;
    std::string how;
    for (const Value* value : interior_) {
      const Difference difference(found.at(value), (expected_.contains(value) ? expected_ : truth).at(value),
                                  tolerance_);
      if (!diverging && !difference.matches) {
        diverging = value;
        how = difference.description;
      }
      if (!first_nan && Extremes(found.at(value)).nans > 0) first_nan = value;
      has_new_specials |= difference.has_new_specials;
    }
    // The CPU computes in fp32, but the sizes of its values tell what a GPU would meet.
    const bool is_predicted = device_ != Device::cuda;
    bool is_sound = !has_new_specials;
    const bool seeks_overflow = model_.precision == Precision::fp16 && (is_predicted || !is_sound || !outputs_match);
    Words culprits = seeks_overflow ? report_overflows(truth, is_predicted) : Words();
    is_sound &= culprits.empty();
    if (first_nan) say("NaN first appears at {}", label_of(*first_nan->producer()));
    if (diverging && !(outputs_match && is_sound)) {
      const Node& node = *diverging->producer();
      say("the first node that diverges is {}: {}", label_of(node), how);
      if (Difference(found.at(diverging), truth.at(diverging), tolerance_).matches)
        say("{} agrees with {} there; check the inputs, or --expect earlier tensors", to_string(other.device),
            to_string(device_));
      else if (culprits.empty() && !is_predicted && model_.precision != Precision::fp32)
        culprits.push_back(source_of(node));
    }
    for (std::string& name : culprits)
      name = (name.starts_with('-') ? "--keep-fp32=" : "--keep-fp32 ") + utility::shell_word(name);
    if (!culprits.empty()) say("remedy: build and compare with {}", joined(culprits, " "));
    return is_sound;
  }

  // GEMMs hold their operands and results in fp16. Gives the nodes at which such values first grow too large.
  Words report_overflows(Results& values, bool is_predicted) {
    for (int i = 0; i < model_.graph->param_count(); ++i)
      values[model_.graph->param(i)] = Tensor::copy_of(api::host_view(inputs_[i]));
    const auto largest = [&](const Value* value) {
      if (!value || value->type.is_list) return 0.0;
      return Extremes(value->constant() ? *value->constant() : values.at(value)).largest;
    };
    const lower::Kept kept(*model_.graph, model_.keep_fp32, is_gemm);
    Words culprits;
    for (Node* node : model_.graph->nodes()) {
      if (!is_gemm(*node) || kept.nodes.contains(node)) continue;
      const Values held{node->input(0), node->input(1), node->output()};
      const auto large = std::ranges::find_if(held, [&](const Value* value) { return largest(value) > kLargestHalf; });
      if (large == held.end()) continue;
      const Node* culprit = node;
      const Value* value = *large;
      // Back to where it grew, but no further than the GEMM before.
      while (value && value->producer() && !value->constant()) {
        culprit = value->producer();
        const auto earlier = std::ranges::find_if(
            culprit->inputs(), [&](const Value* x) { return x && !x->constant() && largest(x) > kLargestHalf; });
        value = is_gemm(*culprit) || earlier == culprit->inputs().end() ? nullptr : *earlier;
      }
      if (std::ranges::count(culprits, source_of(*culprit)) > 0) continue;
      culprits.push_back(source_of(*culprit));
      say("fp16 {} at {}: values reach {:.3g}, and it holds {}", is_predicted ? "may overflow on a GPU" : "overflows",
          label_of(*culprit), largest(*large), kLargestHalf);
    }
    return culprits;
  }

  std::string path_;
  const Baseline& baseline_;
  Options own_;
  std::span<const treadle::Tensor> inputs_;
  Model model_;
  Words names_;
  Values checked_, interior_;
  Results expected_;
  Device device_ = Device::automatic;
  double tolerance_ = 0;
  std::string report_;
};

}  // namespace
}  // namespace treadle::core::inspect

treadle::Verdict treadle::compare(Model model, std::span<const Tensor> inputs, const Options& options,
                                  const Baseline& baseline) {
  return core::inspect::Comparison(std::move(api::ModelState::of(model)), inputs, options, baseline).run();
}
