#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"

// The algebra that cells are read in. Every value is taken as a matrix with a row per sequence of the batch, so
// views, slices and concatenations of columns are transparent.
namespace treadle::core::passes {

// Whether a float value is such a matrix: a fixed last size, and at most one other size that is not 1.
bool is_rows(const Value* value);
// The axis that counts the rows, unless there is just one.
std::optional<int> row_axis(const Value* value);
Dim row_count(const Value* value);
Value* skip_row_views(Value* value);

// Some columns of a value.
struct Span {
  Value* value = nullptr;
  int64_t offset = 0, width = 0;

  static Span all_of(Value* value) { return {value, 0, value->dims().back().value()}; }
  bool is_whole() const { return *this == all_of(value); }
  auto operator<=>(const Span&) const = default;
};

// The elementwise product of its factors (sorted, and perhaps none) and of a constant per column.
struct Term {
  std::vector<Span> factors;
  Floats scale;

  bool operator==(const Term&) const = default;
};

// A sum of terms, sorted by their factors, which all differ. Equal sums are equal forms, however they were spelled.
using Form = std::vector<Term>;

Form operator+(Form a, const Form& b);
Form operator*(Form form, double scale);
// The factor, if the form is just that.
std::optional<Span> lone_factor(const Form& form);

// form = factor * quotient + rest
struct Division {
  Form quotient, rest;
};
Division divide(const Form& form, const Span& factor);

// A linear map, as a part of a constant matrix with its rows and columns scaled. It stays unevaluated, so that
// reading and comparing many steps costs little.
struct Block {
  Tensor matrix;  // null for the identity
  bool is_transposed = false;
  int64_t first_input = 0, first_output = 0;
  Floats input_scale, output_scale;

  // Adds the weights of each output to a row of `rows`, which are `stride` apart.
  void add_to(double* rows, int64_t stride) const;
  bool operator==(const Block& other) const;
};

// bias + the sum of each part's map of the product of its factors
struct Affine {
  struct Part {
    std::vector<Span> factors;
    Block block;
  };
  std::vector<Part> parts;
  Floats bias;
};

// Gives the outer value behind a loop's invariant parameter, and null for any other value.
using OuterValue = std::function<Value*(const Value*)>;

// The row that a constant repeats, with one number or one per column.
std::optional<Floats> constant_row(const Value* value, const OuterValue& outer);

// A product by a constant matrix.
struct WeightProduct {
  Value* operand;
  Block block;
};
std::optional<WeightProduct> weight_product_of(const Span& span);

// Reads values as forms. It never looks inside the states that it has been given.
class FormReader {
 public:
  explicit FormReader(OuterValue outer) : outer_(std::move(outer)) {}

  // The same columns, in the value that first computes them.
  static Span origin(Span span);
  void add_state(const Span& state) { states_.push_back(state); }
  // Looks only as far back as one step of a cell reaches.
  bool depends_on_state(const Span& span) const;

  Form form_of(const Span& span) const;
  // Opens the products by constant matrices.
  Affine affine_of(const Form& form, int64_t width) const;

 private:
  bool is_state(const Span& span) const;
  Form read(Span span, int& budget) const;
  std::optional<Form> read_arithmetic(const Span& span, int& budget) const;
  void add_gemv(const Span& operand, const Block& block, int depth, Affine& affine) const;

  OuterValue outer_;
  std::vector<Span> states_;
};

}  // namespace treadle::core::passes
