#include <algorithm>
#include <cctype>
#include <numeric>

#include "ops/compose.h"

namespace treadle::core {
namespace {

// One character per axis. The axes that an ellipsis covers are labelled 1, 2, ... from its right-hand end.
using Labels = std::string;

struct Term {
  Value* value;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Predicate>
Labels filtered(Labels labels, const Predicate& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

Labels parse_labels(std::string_view text, int64_t ellipsis_axes) {
  const size_t dots = text.find("...");
  Labels labels(text);
  if (dots != Labels::npos) labels.erase(dots, 3);
  require(std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "'{}' must be letters, with at most one ellipsis", text);
  if (dots != Labels::npos)
    for (int64_t axis = 1; axis <= ellipsis_axes; ++axis) labels.insert(dots, 1, static_cast<char>(axis));
  return labels;
}

std::vector<Term> parse_terms(std::string_view text, const Values& operands) {
  require(std::ranges::count(text, ',') + 1 == std::ssize(operands),
          "the equation needs one term for each of the {} operands", operands.size());
  std::vector<Term> terms;
  for (Value* operand : operands) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    const int64_t rank = operand->type.has_rank() || has(Labels(term), '.') ? operand->rank() : std::ssize(term);
    terms.push_back({operand, parse_labels(term, rank + 3 - std::ssize(term))});
    require(std::ssize(terms.back().labels) == rank, "the term '{}' does not fit {}", term, operand->type);
  }
  return terms;
}

// Left out, the result is the ellipsis and then the letters that occur once, in order.
Labels parse_result(const std::optional<std::string>& text, const Labels& all) {
  const auto is_ellipsis = [](char label) { return label <= kMaxRank; };
  const Labels ellipsis = filtered(all, is_ellipsis);
  Labels once = filtered(all, [&](char label) { return !is_ellipsis(label) && std::ranges::count(all, label) == 1; });
  std::ranges::sort(once);
  const Labels result = parse_labels(text.value_or("..." + once), ellipsis.empty() ? 0 : std::ranges::max(ellipsis));
  for (const char label : result)
    require(has(all, label) && std::ranges::count(result, label) == 1,
            "the result's label '{}' is repeated or is in no operand", label);
  return result;
}

Value* arranged(Builder& b, const Term& term, const Labels& order) {
  Ints perm;
  for (const char label : order) perm.push_back(static_cast<int64_t>(term.labels.find(label)));
  return transpose(b, term.value, perm);
}

void take_diagonals(Builder& b, Term& term) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis > 0; --axis) {
    const auto first = static_cast<int64_t>(term.labels.find(term.labels[axis]));
    if (first == axis) continue;
    Value* size = axis_size(b, term.value, first);
    Value* square =
        split_axis(b, merge_axes(b, move_axis(b, term.value, axis, first + 1), first), first, {mul(b, size, size)});
    term.value = gather(b, square, mul(b, iota(b, size), add(b, size, 1.0)), first);
    term.labels.erase(axis, 1);
  }
}

void sum_all_but(Builder& b, Term& term, const Labels& needed) {
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(term.labels); ++axis)
    if (!has(needed, term.labels[axis])) axes.push_back(axis);
  term = {reduce(b, "ReduceSum", term.value, axes, false),
          filtered(term.labels, [&](char c) { return has(needed, c); })};
}

Ints run_of_axes(size_t first, size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// [batch..., rows..., columns...] as a batch of matrices.
Value* as_matrices(Builder& b, Value* x, int64_t batch_axes, int64_t row_axes) {
  const auto count = [&](int64_t first, int64_t last) {
    return reduce(b, "ReduceProd", axis_sizes(b, x, first, last), {0}, true);
  };
  const int64_t middle = batch_axes + row_axes;
  return reshape(b, x,
                 int_vector(b, {axis_sizes(b, x, 0, batch_axes), count(batch_axes, middle), count(middle, kOpenEnd)}));
}

Term contract(Builder& b, const Term& left, const Term& right, const Labels& needed) {
  const Labels batch = filtered(left.labels, [&](char c) { return has(right.labels, c) && has(needed, c); });
  const Labels summed = filtered(left.labels, [&](char c) { return has(right.labels, c) && !has(needed, c); });
  const Labels rows = filtered(left.labels, [&](char c) { return !has(right.labels, c); });
  const Labels columns = filtered(right.labels, [&](char c) { return !has(left.labels, c); });
  Value *x = arranged(b, left, batch + rows + summed), *y = arranged(b, right, batch + summed + columns);
  if (summed.empty())
    return {mul(b, unsqueeze(b, x, run_of_axes(batch.size() + rows.size(), columns.size())),
                unsqueeze(b, y, run_of_axes(batch.size(), rows.size()))),
            batch + rows + columns};

  const int64_t first = std::ssize(batch);
  Value* matrices =
      b.op("MatMul", {as_matrices(b, x, first, std::ssize(rows)), as_matrices(b, y, first, std::ssize(summed))});
  Value* shape = int_vector(b, {axis_sizes(b, matrices, 0, first), axis_sizes(b, x, first, first + std::ssize(rows)),
                                axis_sizes(b, y, first + std::ssize(summed))});
  return {reshape(b, matrices, shape), batch + rows + columns};
}

Labels labels_of(std::span<const Term> terms) {
  Labels labels;
  for (const Term& term : terms) labels += term.labels;
  return labels;
}

}  // namespace

Value* einsum(Builder& b, std::string_view equation, const Values& operands) {
  const std::string text = filtered(Labels(equation), [](char c) { return c != ' '; });
  const size_t arrow = text.find("->");
  std::vector<Term> terms = parse_terms(text.substr(0, arrow), operands);
  const Labels result =
      parse_result(arrow == Labels::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), labels_of(terms));

  Term total{};
  for (size_t i = 0; i < terms.size(); ++i) {
    const Labels later = result + labels_of(std::span(terms).subspan(i + 1));
    take_diagonals(b, terms[i]);
    sum_all_but(b, terms[i], total.labels + later);
    total = i == 0 ? terms[i] : contract(b, total, terms[i], later);
  }
  return arranged(b, total, result);
}

}  // namespace treadle::core
