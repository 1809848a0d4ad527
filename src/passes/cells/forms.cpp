#include "passes/cells/forms.h"

#include <algorithm>

#include "passes/values.h"

namespace treadle::core::passes {

bool is_rows(const Value* value) {
  if (!is_float(value->dtype()) || !is_tensor_with_rank(value) || value->rank() == 0) return false;
  const Dims& dims = value->dims();
  return dims.back().is_constant() && dims.back() != 0 &&
         std::count(dims.begin(), dims.end() - 1, 1) >= value->rank() - 2;
}

std::optional<int> row_axis(const Value* value) {
  for (int axis = 0; axis < value->rank() - 1; ++axis)
    if (value->dims()[axis] != 1) return axis;
  return std::nullopt;
}

Dim row_count(const Value* value) {
  const auto axis = row_axis(value);
  return axis ? value->dims()[*axis] : 1;
}

Value* skip_row_views(Value* value) {
  while (value->producer() && value->producer()->op().has(kView)) {
    Value* input = value->producer()->input(0);
    if (!is_rows(value) || !is_rows(input) || input->dims().back() != value->dims().back()) break;
    value = input;
  }
  return value;
}

Form operator+(Form a, const Form& b) {
  for (const Term& term : b) {
    const auto place = std::ranges::lower_bound(a, term.factors, {}, &Term::factors);
    if (place == a.end() || place->factors != term.factors)
      a.insert(place, term);
    else
      std::ranges::transform(place->scale, term.scale, place->scale.begin(), std::plus());
  }
  std::erase_if(a, [](const Term& term) { return std::ranges::count(term.scale, 0) == std::ssize(term.scale); });
  return a;
}

Form operator*(Form form, double scale) {
  for (Term& term : form)
    for (double& number : term.scale) number *= scale;
  return form;
}

std::optional<Span> lone_factor(const Form& form) {
  if (form.size() != 1 || form[0].factors.size() != 1) return std::nullopt;
  return std::ranges::count(form[0].scale, 1) == std::ssize(form[0].scale) ? std::optional(form[0].factors[0])
                                                                           : std::nullopt;
}

Division divide(const Form& form, const Span& factor) {
  Division division;
  for (Term term : form) {
    const auto found = std::ranges::find(term.factors, factor);
    Form& side = found == term.factors.end() ? division.rest : division.quotient;
    if (found != term.factors.end()) term.factors.erase(found);
    side = std::move(side) + Form{term};
  }
  return division;
}

void Block::add_to(double* rows, int64_t stride) const {
  for (int64_t out = 0; out < std::ssize(output_scale); ++out) {
    double* row = rows + out * stride;
    if (!matrix) {
      row[out] += output_scale[out];
      continue;
    }
    for (int64_t in = 0; in < std::ssize(input_scale); ++in) {
      const int64_t i = first_input + in, j = first_output + out;
      const double weight = matrix.get(is_transposed ? j * matrix.shape[1] + i : i * matrix.shape[1] + j);
      row[in] += input_scale[in] * weight * output_scale[out];
    }
  }
}

bool Block::operator==(const Block& other) const {
  return matrix.data == other.matrix.data && matrix.shape == other.matrix.shape &&
         is_transposed == other.is_transposed && first_input == other.first_input &&
         first_output == other.first_output && input_scale == other.input_scale && output_scale == other.output_scale;
}

std::optional<Floats> constant_row(const Value* value, const OuterValue& outer) {
  if (const Value* outside = outer ? outer(value) : nullptr) value = outside;
  if (const auto number = splat_of(value)) return Floats{*number};
  if (const Value* repeated = before_broadcast(value)) value = repeated;
  const Tensor* tensor = value->constant();
  if (!tensor || tensor->count() == 0) return std::nullopt;
  Floats numbers = tensor->doubles();
  const int64_t width = tensor->shape.back();
  if (!std::equal(numbers.begin() + width, numbers.end(), numbers.begin())) return std::nullopt;
  numbers.resize(width);
  return numbers;
}

std::optional<WeightProduct> weight_product_of(const Span& span) {
  const Node* node = span.value->producer(op::MatMul);
  const auto weights = node ? constant_operand(*node) : std::nullopt;
  if (!weights || weights->value->rank() != 2 || !is_rows(weights->other)) return std::nullopt;
  const bool is_transposed = weights->index == 0;  // W . vector
  if (is_transposed && weights->other->rank() != 1) return std::nullopt;
  return WeightProduct{weights->other,
                       {*weights->value->constant(), is_transposed, 0, span.offset,
                        Floats(Span::all_of(weights->other).width, 1), Floats(span.width, 1)}};
}

}  // namespace treadle::core::passes
