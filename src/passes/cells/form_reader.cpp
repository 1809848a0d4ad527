#include <algorithm>

#include "ops/math.h"
#include "passes/cells/forms.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Past these a value is left as a factor, which is always right. No cell comes near them.
constexpr int kMaxNodes = 64;
constexpr size_t kMaxTerms = 32;

Floats columns_of(const Floats& row, const Span& span) {
  Floats numbers(span.width, row[0]);
  if (row.size() > 1) std::copy_n(row.begin() + span.offset, span.width, numbers.begin());
  return numbers;
}

Form constant_form(const Floats& row, const Span& span) { return Form() + Form{{{}, columns_of(row, span)}}; }

Form multiply(const Form& a, const Form& b) {
  Form product;
  for (const Term& left : a) {
    for (Term term : b) {
      term.factors.insert(term.factors.end(), left.factors.begin(), left.factors.end());
      std::ranges::sort(term.factors);
      std::ranges::transform(term.scale, left.scale, term.scale.begin(), std::multiplies());
      product = std::move(product) + Form{term};
    }
  }
  return product;
}

// The parts of a Concat of columns; none for any other value.
Values column_parts(const Value* value) {
  const Node* node = value->producer(op::Concat);
  const bool joins_columns = node && std::ranges::all_of(node->inputs(), is_rows) &&
                             normalize_axis(node->attrs.integer("axis"), value->rank()) == value->rank() - 1;
  return joins_columns ? node->inputs() : Values();
}

// One step of FormReader::origin.
std::optional<Span> columns_behind(const Span& span) {
  if (Value* viewed = skip_row_views(span.value); viewed != span.value) return Span{viewed, span.offset, span.width};
  const Node* node = span.value->producer();
  if (!node) return std::nullopt;
  if (const auto taken = single_slice_of(*node); taken && taken->step == 1 && taken->axis == span.value->rank() - 1) {
    if (!is_rows(node->input(0))) return std::nullopt;
    return Span{node->input(0), taken->within(Span::all_of(node->input(0)).width).start + span.offset, span.width};
  }
  // Gates taken from a view as [rows, gates, units].
  if (const auto pick = pick_of(span.value); pick && pick->axis == 1 && pick->source->rank() == 3) {
    Value* flat = skip_views(pick->source);
    const Dims& dims = pick->source->dims();
    if (is_rows(flat) && flat->dims().back() == dims[1] * dims[2] && dims[2] == span.value->dims().back())
      return Span{flat, pick->index * dims[2].value() + span.offset, span.width};
  }
  int64_t offset = span.offset;
  for (Value* part : column_parts(span.value)) {
    if (offset >= 0 && offset + span.width <= Span::all_of(part).width) return Span{part, offset, span.width};
    offset -= Span::all_of(part).width;
  }
  return std::nullopt;
}

Block with_inputs_scaled(Block block, const Floats& scale) {
  std::ranges::transform(block.input_scale, scale, block.input_scale.begin(), std::multiplies());
  return block;
}

Block inputs_of(Block block, int64_t first, int64_t count) {
  block.first_input += first;
  block.input_scale = Floats(block.input_scale.begin() + first, block.input_scale.begin() + first + count);
  return block;
}

}  // namespace

Span FormReader::origin(Span span) {
  while (const auto behind = columns_behind(span)) span = *behind;
  return span;
}

bool FormReader::is_state(const Span& span) const { return std::ranges::count(states_, span) > 0; }

bool FormReader::depends_on_state(const Span& span) const {
  if (is_state(span)) return true;
  Values near{span.value};
  for (size_t i = 0; i < near.size() && i < kMaxNodes; ++i) {
    const Node* node = near[i]->producer();
    if (!node || node->op().has(kShapeOnly)) continue;
    for (Value* input : node->inputs()) {
      if (!input || !is_float(input->dtype())) continue;
      // Every layer of a stack starts from the same zeros, so only those that are read directly are this one's.
      if (is_rows(input) && is_state(Span::all_of(input)) && (i == 0 || !splat_of(input))) return true;
      near.push_back(input);
    }
  }
  return false;
}

Form FormReader::form_of(const Span& span) const {
  int budget = kMaxNodes;
  return read(span, budget);
}

Form FormReader::read(Span span, int& budget) const {
  span = origin(span);
  if (!is_state(span)) {
    if (const auto row = constant_row(span.value, outer_)) return constant_form(*row, span);
    if (auto form = span.value->producer() && --budget > 0 ? read_arithmetic(span, budget) : std::nullopt) return *form;
  }
  return {{{span}, Floats(span.width, 1)}};
}

std::optional<Form> FormReader::read_arithmetic(const Span& span, int& budget) const {
  const Node& node = *span.value->producer();
  if (!node.is(op::Add) && !node.is(op::Sub) && !node.is(op::Mul) && !node.is(op::Div) && !node.is(op::Neg) &&
      !node.is(op::Linear))
    return std::nullopt;
  std::vector<Form> operands;
  for (Value* input : node.inputs()) {
    if (is_rows(input) && input->dims().back() == span.value->dims().back())
      operands.push_back(read({input, span.offset, span.width}, budget));
    else if (const auto row = constant_row(input, outer_))
      operands.push_back(constant_form(*row, span));
    else
      return std::nullopt;
  }
  if (node.is(op::Neg)) return operands[0] * -1;
  if (node.is(op::Linear)) return operands[0] * as_unary(node)->alpha + constant_form({as_unary(node)->beta}, span);
  if (node.is(op::Add)) return operands[0] + operands[1];
  if (node.is(op::Sub)) return operands[0] + operands[1] * -1;
  if (node.is(op::Div)) {
    Form& divisor = operands[1];
    if (divisor.size() != 1 || !divisor[0].factors.empty() || std::ranges::count(divisor[0].scale, 0) > 0)
      return std::nullopt;
    for (double& number : divisor[0].scale) number = 1 / number;
  }
  if (operands[0].size() * operands[1].size() > kMaxTerms) return std::nullopt;
  return multiply(operands[0], operands[1]);
}

void FormReader::add_gemv(const Span& operand, const Block& block, int depth, Affine& affine) const {
  const Span span = origin(operand);
  const bool may_open = depth < kMaxNodes && !is_state(span);
  if (const Values parts = may_open && span.is_whole() ? column_parts(span.value) : Values(); !parts.empty()) {
    int64_t first = 0;
    for (Value* part : parts) {
      const Span columns = Span::all_of(part);
      add_gemv(columns, inputs_of(block, first, columns.width), depth + 1, affine);
      first += columns.width;
    }
    return;
  }
  const Node* scaling = may_open ? span.value->producer(op::Mul) : nullptr;
  for (int i = 0; scaling && i < 2; ++i) {
    Value* scaled = scaling->input(1 - i);
    const auto row = is_state({skip_row_views(scaling->input(i)), span.offset, span.width})
                         ? std::nullopt
                         : constant_row(scaling->input(i), outer_);
    if (row && is_rows(scaled) && scaled->dims().back() == span.value->dims().back())
      return add_gemv({scaled, span.offset, span.width}, with_inputs_scaled(block, columns_of(*row, span)), depth + 1,
                      affine);
  }
  // An input stays whole, whatever computes it: multiplying two layers' weights out may well be dearer.
  if (!depends_on_state(span) && !constant_row(span.value, outer_)) {
    affine.parts.push_back({{span}, block});
    return;
  }
  for (const Term& term : form_of(span)) {
    const Block scaled = with_inputs_scaled(block, term.scale);
    if (!term.factors.empty()) {
      affine.parts.push_back({term.factors, scaled});
      continue;
    }
    Floats weights(affine.bias.size() * span.width);
    scaled.add_to(weights.data(), span.width);
    for (size_t i = 0; i < weights.size(); ++i) affine.bias[i / span.width] += weights[i];
  }
}

Affine FormReader::affine_of(const Form& form, int64_t width) const {
  Affine affine{{}, Floats(width)};
  for (const Term& term : form) {
    const bool is_single = term.factors.size() == 1 && !is_state(term.factors[0]);
    if (term.factors.empty()) {
      std::ranges::transform(affine.bias, term.scale, affine.bias.begin(), std::plus());
    } else if (auto product = is_single ? weight_product_of(term.factors[0]) : std::nullopt) {
      product->block.output_scale = term.scale;
      add_gemv(Span::all_of(product->operand), product->block, 0, affine);
    } else {
      affine.parts.push_back({term.factors, {.output_scale = term.scale}});
    }
  }
  return affine;
}

}  // namespace treadle::core::passes
