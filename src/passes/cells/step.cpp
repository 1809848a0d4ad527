// Matches the nonlinear skeleton of a cell, and names each gate by its role in it.
#include "passes/cells/step.h"

#include <algorithm>
#include <cmath>

#include "passes/cleanup/arithmetic.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// A function of one operand, and the columns that it is applied to.
struct Applied {
  Activation activation;
  Span argument;
};

std::optional<Applied> applied_of(const Span& span) {
  const auto activation = span.value->producer() ? as_unary(*span.value->producer()) : std::nullopt;
  if (!activation || activation->function == Unary::Linear || activation->function == Unary::Neg) return std::nullopt;
  return Applied{*activation, FormReader::origin({span.value->producer()->input(0), span.offset, span.width})};
}

// If the span is clipped to a magnitude, steps inside the clip and returns the bound; otherwise 0.
double peel_clip(Span& span) {
  const auto clip = applied_of(span);
  if (!clip || clip->activation.function != Unary::Clip || clip->activation.alpha != -clip->activation.beta ||
      clip->activation.beta <= 0 || !std::isfinite(clip->activation.beta))
    return 0;
  span = clip->argument;
  return clip->activation.beta;
}

// A gate's value, or 1 less that value.
struct GateUse {
  Span span;
  bool is_complement = false;

  bool operator==(const GateUse&) const = default;
};

// keep * state + take * candidate
struct Blend {
  GateUse keep, take;
  Form candidate;
};

// Each way to write the form as gate * rest or (1 - gate) * rest.
std::vector<std::pair<GateUse, Form>> gatings_of(const Form& form) {
  std::vector<std::pair<GateUse, Form>> gatings;
  std::vector<Span> tried;
  for (const Term& term : form) {
    for (const Span& factor : term.factors) {
      if (!applied_of(factor) || std::ranges::count(tried, factor) > 0) continue;
      tried.push_back(factor);
      auto [quotient, rest] = divide(form, factor);
      if (rest.empty())
        gatings.emplace_back(GateUse{factor, false}, std::move(quotient));
      else if ((quotient + rest).empty())
        gatings.emplace_back(GateUse{factor, true}, std::move(rest));
    }
  }
  return gatings;
}

std::vector<Blend> blends_of(const Form& form, const Span& state) {
  const auto [kept, rest] = divide(form, state);
  const Form one{{{}, Floats(state.width, 1)}};
  std::vector<Blend> blends;
  for (const auto& [keep, unit] : gatings_of(kept))
    if (unit == one)
      for (const auto& [take, candidate] : gatings_of(rest)) blends.push_back({keep, take, candidate});
  // Adding a zero state is a no-op, and has been removed.
  if (kept.empty() && splat_of(state.value) == 0.0)
    for (const auto& [take, candidate] : gatings_of(rest))
      blends.push_back({{take.span, !take.is_complement}, take, candidate});
  return blends;
}

// h = gate * output(c), before any projection.
struct Emission {
  Span gate, c;
  Activation output;
};

std::vector<Emission> emissions_of(const Span& hidden) {
  const Node* product = hidden.value->producer(op::Mul);
  const auto is_aligned = [&](const Value* v) { return is_rows(v) && v->dims().back() == hidden.value->dims().back(); };
  if (!product || !std::ranges::all_of(product->inputs(), is_aligned)) return {};
  std::vector<Emission> emissions;
  for (int i : {0, 1}) {
    const Span gate = FormReader::origin({product->input(i), hidden.offset, hidden.width});
    const Span shown = FormReader::origin({product->input(1 - i), hidden.offset, hidden.width});
    if (!applied_of(gate)) continue;
    const auto output = applied_of(shown);
    emissions.push_back(output ? Emission{gate, output->argument, output->activation} : Emission{gate, shown, {}});
  }
  return emissions;
}

// Steps from an LSTM's h back through its projection, if it has one, and notes that in `step`.
Span peel_projection(const Span& h, Step& step) {
  Span projected = h;
  const double clip = peel_clip(projected);
  const auto product = weight_product_of(projected);
  if (!product) return h;
  step.cell.projection_clip = clip;
  step.projection = product->block;
  return FormReader::origin(Span::all_of(product->operand));
}

// Every hard sigmoid is any other one of a scaled and shifted argument.
Activation as_hard_sigmoid(const Activation& activation) {
  return activation == Activation{Unary::Clip, 0, 1} ? Activation{Unary::HardSigmoid, 1, 0} : activation;
}

// Fills in one Step, once the roles are known. A method that fails has said why.
class StepWriter {
 public:
  StepWriter(FormReader forms, Step step, Miss& miss) : forms_(std::move(forms)), step_(std::move(step)), miss_(miss) {}

  std::optional<Step> lstm(const Blend& blend, const Emission& emission) {
    step_.cell.output = emission.output;
    step_.after.c = emission.c;
    forms_.add_state(emission.c);
    const bool is_read = add_gate(blend.take, step_.before.c) && add_gate(blend.keep, step_.before.c) &&
                         add_candidate(blend.candidate) && add_gate({emission.gate}, emission.c);
    return is_read ? std::optional(step_) : std::nullopt;
  }

  std::optional<Step> gru(const Blend& blend) {
    step_.cell.kind = Cell::Kind::GRU;
    if (blend.take != GateUse{blend.keep.span, !blend.keep.is_complement} || !add_gate(blend.keep)) return std::nullopt;
    const auto argument = candidate_argument(blend.candidate);
    const bool is_read =
        argument && (add_reset_after(*argument) || (step_.gates.size() == 1 && add_reset_before(*argument)));
    return is_read ? std::optional(step_) : std::nullopt;
  }

  std::optional<Step> rnn(const Form& next) {
    step_.cell.kind = Cell::Kind::RNN;
    return add_candidate(next) ? std::optional(step_) : std::nullopt;
  }

 private:
  bool missed(Miss reason) {
    miss_ = std::max(miss_, reason);
    return false;
  }

  // The first argument sets the clip that the others must have.
  std::optional<Form> clipped_argument(Span argument) {
    const double clip = peel_clip(argument);
    if (step_.gates.empty()) step_.cell.gate_clip = clip;
    if (clip != step_.cell.gate_clip) return missed(Miss::mixed_gates), std::nullopt;
    return forms_.form_of(argument);
  }

  std::optional<Form> candidate_argument(const Form& candidate) {
    const auto factor = lone_factor(candidate);
    const auto applied = factor ? applied_of(*factor) : std::nullopt;
    step_.cell.candidate = applied ? applied->activation : Activation{};
    if (applied) return clipped_argument(applied->argument);
    return step_.cell.gate_clip == 0 ? std::optional(candidate) : std::nullopt;
  }

  // The argument for which the cell's one gate function gives this gate's value. The first gate picks that function.
  std::optional<Form> gate_argument(const GateUse& use) {
    const auto applied = applied_of(use.span);
    const auto argument = applied ? clipped_argument(applied->argument) : std::nullopt;
    if (!argument) return missed(Miss::gate), std::nullopt;
    Activation own = as_hard_sigmoid(applied->activation);
    Activation& common = step_.cell.gate;
    const bool is_hard = own.function == Unary::HardSigmoid && own.alpha != 0, is_clipped = step_.cell.gate_clip > 0;
    if (step_.gates.empty()) common = is_hard && !is_clipped ? Activation{own.function, std::abs(own.alpha), 0.5} : own;

    if (is_hard && is_about(own.alpha, common.alpha, DType::f32)) own.alpha = common.alpha;  // 0.2, and 0.2f
    double scale = use.is_complement ? -1 : 1, shift = 0;
    if (is_hard && common.function == Unary::HardSigmoid) {
      scale *= own.alpha / common.alpha;
      shift = ((use.is_complement ? 1 - own.beta : own.beta) - common.beta) / common.alpha;
    } else if (own != common || (use.is_complement && own.function != Unary::Sigmoid)) {
      return missed(Miss::mixed_gates), std::nullopt;
    }
    if (is_clipped && (std::abs(scale) != 1 || shift != 0)) return missed(Miss::mixed_gates), std::nullopt;
    return *argument * scale + Form{{{}, Floats(use.span.width, shift)}};
  }

  bool add_gate(const GateUse& use, const Span& peeped = {}) {
    const auto argument = gate_argument(use);
    return argument && add_weights(affine_of(*argument), {step_.before.h}, peeped);
  }

  bool add_candidate(const Form& candidate) {
    const auto argument = candidate_argument(candidate);
    return argument && add_weights(affine_of(*argument), {step_.before.h});
  }

  // candidate(x.W + b + r * (h.R + b'))
  bool add_reset_after(const Form& argument) {
    for (const Term& term : argument) {
      const auto reset = std::ranges::find_if(term.factors, [&](const Span& factor) {
        return applied_of(factor) && (term.factors.size() > 1 || forms_.depends_on_state(factor) || starts_at_zero());
      });
      if (reset == term.factors.end()) continue;
      const Division division = divide(argument, *reset);
      if (!add_gate({*reset}) || !add_weights(affine_of(division.rest), {})) return false;
      const Affine gated = affine_of(division.quotient);
      for (const Affine::Part& part : gated.parts) {
        if (part.factors != std::vector{step_.before.h} || !part.block.matrix) return missed(Miss::reset);
        step_.gates.back().recurrent.push_back(part.block);
      }
      step_.cell.reset_after = true;
      step_.reset_bias = gated.bias;
      return true;
    }
    return false;
  }

  // candidate(x.W + b + (r * h).R)
  bool add_reset_before(const Form& argument) {
    const Affine affine = affine_of(argument);
    const auto gated =
        std::ranges::find(affine.parts, 2U, [](const Affine::Part& part) { return part.factors.size(); });
    if (gated == affine.parts.end() || std::ranges::count(gated->factors, step_.before.h) != 1)
      return missed(Miss::reset);
    return add_gate({gated->factors[gated->factors[0] == step_.before.h ? 1 : 0]}) &&
           add_weights(affine, gated->factors);
  }

  // Sorts an argument's parts into those of the inputs, of the `recurrent` factors, and of the state peeped at.
  bool add_weights(const Affine& affine, const std::vector<Span>& recurrent, const Span& peeped = {}) {
    GateWeights weights{.bias = affine.bias};
    for (const auto& [factors, block] : affine.parts) {
      if (factors == recurrent && block.matrix) {
        weights.recurrent.push_back(block);
      } else if (factors == std::vector{peeped} && !block.matrix) {
        weights.peephole = block.output_scale;
      } else if (factors.size() == 1 && !forms_.depends_on_state(factors[0])) {
        const size_t position = std::ranges::find(step_.inputs, factors[0]) - step_.inputs.begin();
        if (position == step_.inputs.size()) step_.inputs.push_back(factors[0]);
        weights.inputs.emplace_back(position, block);
      } else {
        return missed(Miss::argument);
      }
    }
    step_.gates.push_back(std::move(weights));
    return true;
  }

  // Products of a zero state are folded away, so that the gates of a first step do not depend on it.
  bool starts_at_zero() const { return splat_of(step_.before.h.value) == 0.0; }
  Affine affine_of(const Form& form) const { return forms_.affine_of(form, units_); }

  FormReader forms_;
  Step step_;
  Miss& miss_;
  int64_t units_ = step_.before.c.value ? step_.before.c.width : step_.after.h.width;
};

std::optional<Step> read_lstm(const FormReader& forms, Step step, Miss& miss) {
  for (const Emission& emission : emissions_of(peel_projection(step.after.h, step))) {
    if (emission.c.width != step.before.c.width) continue;
    Span unclipped = emission.c;
    step.cell.cell_clip = peel_clip(unclipped);
    for (const Blend& blend : blends_of(forms.form_of(unclipped), step.before.c))
      if (auto read = StepWriter(forms, step, miss).lstm(blend, emission)) return read;
  }
  return std::nullopt;
}

}  // namespace

bool Step::is_recurrent() const {
  return std::ranges::any_of(gates, [](const GateWeights& gate) { return !gate.recurrent.empty(); });
}

std::optional<Step> read_step(Value* h, const States& before, const OuterValue& outer, Miss& miss) {
  const Step step{.before = before, .after = {FormReader::origin(Span::all_of(h))}};
  if (before.h.value && before.h.width != step.after.h.width) return std::nullopt;
  if (auto whole_op = read_op_step(step.after.h, before)) return whole_op;
  FormReader forms(outer);
  for (const Span& state : {before.h, before.c})
    if (state.value) forms.add_state(state);
  if (before.c.value) return read_lstm(forms, step, miss);

  const Form next = forms.form_of(step.after.h);
  for (const Blend& blend : before.h.value ? blends_of(next, before.h) : std::vector<Blend>())
    if (auto read = StepWriter(forms, step, miss).gru(blend)) return read;
  // Anything at all is a linear RNN of some argument, so that reading explains nothing.
  Miss unexplained = miss;
  const auto factor = lone_factor(next);
  return StepWriter(forms, step, factor && applied_of(*factor) ? miss : unexplained).rnn(next);
}

std::vector<Span> cell_states_behind(Value* h) {
  Step ignored;
  std::vector<Span> states;
  for (const Emission& emission : emissions_of(peel_projection(FormReader::origin(Span::all_of(h)), ignored)))
    states.push_back(emission.c);
  return states;
}

}  // namespace treadle::core::passes
