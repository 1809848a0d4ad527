// Reads a loop's body as a program on one row of the batch.

#include <algorithm>
#include <map>

#include "cuda/recurrent/row_writer.h"
#include "cuda/recurrent/step_code.h"
#include "cuda/recurrent/tiling.cuh"
#include "lower/rewrite.h"
#include "ops/control_flow.h"

namespace treadle::core::cuda::recurrent {
namespace {

using enum PersistentLoop::Part;

// Beyond these, compiling takes too long or the rows cannot fit the registers.
constexpr size_t kMaxNodes = 400;
constexpr int64_t kMaxWidth = 1 << 14;

// Thrown by whatever finds something that the kernel cannot do.
struct Unsupported {};

void need(bool holds) {
  if (!holds) throw Unsupported();
}

bool always_holds(const Value* condition) {
  return condition == nullptr || (condition->constant() != nullptr && condition->constant()->get(0) != 0);
}

const Dims& dims_of(const Value* value) {
  need(value->type.has_rank() && !value->type.is_list);
  return value->dims();
}

// The number of elements in axes [first, last).
int64_t count_of(const Dims& dims, int first, int last) {
  int64_t count = 1;
  for (int axis = first; axis < last; ++axis) {
    need(dims[axis].is_constant() && dims[axis].value() > 0);
    count *= dims[axis].value();
    need(count <= kMaxWidth);
  }
  return count;
}

// The first axis whose size is not 1; the rank if there is none.
int leading_axis(const Dims& dims) {
  return static_cast<int>(std::ranges::find_if(dims, [](const Dim& dim) { return dim != Dim(1); }) - dims.begin());
}

// Whether it only moves or drops axes of size 1.
bool is_like_a_view(const Node& node) {
  if (node.is(op::Gather)) {
    const Tensor* index = node.input(1)->constant();
    const Dims& dims = dims_of(node.input(0));
    return index != nullptr && index->count() == 1 &&
           (index->get_int(0) == 0 || (index->get_int(0) == -1 && node.attrs.flag("from_end"))) &&
           dims[normalize_axis(node.attrs.integer("axis"), node.input(0)->rank())] == Dim(1);
  }
  const std::optional<Ints> perm = lower::permutation_of(node.output());
  return perm && lower::keeps_order(node.input(0)->dims(), *perm);
}

class LoopCompiler {
 public:
  explicit LoopCompiler(const Node& loop) : loop_(loop), ports_(LoopPorts::of(loop)), body_(loop.region()) {}

  CompiledLoop compile() {
    need(always_holds(ports_.condition) && always_holds(body_.results()[0]) && body_.nodes().size() <= kMaxNodes);
    need(!ports_.carried.empty() && (ports_.count != nullptr || !ports_.sliced.empty()));
    find_batch();
    const std::vector<Row> carried = read_ports();
    for (const Node* node : body_.nodes()) {
      // What only feeds the sizes of other nodes need not be understood, so a miss counts when its value is read.
      try {
        if (!node->is(op::Const) && !rows_.contains(node->output())) translate(*node);
      } catch (const Unsupported&) {
        rows_.erase(node->output());
      }
    }
    write_ports(carried);
    need(next_port() <= kMaxLoopPorts);
    return result_;
  }

 private:
  // The batch is the first axis that is not 1, in a carried value where it is a symbol or has others after it.
  void find_batch() {
    for (size_t i = 0; i < ports_.carried.size(); ++i) {
      const Dims& dims = dims_of(ports_.carried[i]);
      const int axis = leading_axis(dims);
      if (axis == std::ssize(dims) || (dims[axis].is_constant() && axis + 1 == std::ssize(dims))) continue;
      result_.rows = dims[axis];
      result_.op.batch_carried = static_cast<int64_t>(i);
      result_.op.batch_axis = axis;
      return;
    }
  }

  // The first of the axes that lie within a row.
  int row_axis(const Dims& dims) const {
    const int axis = leading_axis(dims);
    return axis < std::ssize(dims) && dims[axis] == result_.rows ? axis + 1 : 0;
  }

  Row form_of(const Value* value, int first_axis) const {
    need(value->dtype() == DType::f32 || !is_float(value->dtype()));
    return {{}, value->dtype(), count_of(value->dims(), first_axis, value->rank()), first_axis > 0};
  }
  Row form_of(const Value* value) const { return form_of(value, row_axis(dims_of(value))); }

  // Whether `axis` is the first within a row that is not 1, so that what lies along it lies in runs.
  bool is_outermost(const Value* value, int axis) const {
    const int first = row_axis(dims_of(value));
    return axis >= first && count_of(value->dims(), first, axis) == 1;
  }

  size_t next_port() const {
    return loop_.output_count() + ports_.carried.size() + ports_.sliced.size() + result_.fixed.size();
  }

  std::vector<Row> read_ports() {
    result_.op.carried = std::ssize(ports_.carried);
    result_.op.sliced = std::ssize(ports_.sliced);
    rows_[body_.param(0)] = writer_.define(kStep, {.dtype = DType::i64}, "{iteration}");
    size_t index = loop_.output_count();
    std::vector<Row> carried;
    for (size_t i = 0; i < ports_.carried.size(); ++i) {
      const Value* param = body_.param(LoopPorts::carried_param(i));
      need(dims_of(param) == dims_of(ports_.carried[i]));
      const Row form = form_of(param);
      carried.push_back(writer_.define(kBegin, form, writer_.port(index++, form) + ".load()"));
      rows_[param] = writer_.define(kStep, form, carried.back().name);
    }
    for (size_t i = 0; i < ports_.sliced.size(); ++i) {
      need(ports_.count != nullptr || dims_of(ports_.sliced[i].value)[0] == dims_of(ports_.sliced[0].value)[0]);
      const Value* param = body_.param(ports_.sliced_param(i));
      const Row form = form_of(param);
      const std::string port = writer_.port(index++, form, ports_.sliced[i].reversed);
      writer_.line(kBegin, port + ".start(iterations);");
      result_.op.kept.push_back(form.width);
      rows_[param] = writer_.define(kStep, form, port + ".next(iteration, turn, iterations)");
    }
    return carried;
  }

  void write_ports(const std::vector<Row>& carried) {
    for (size_t i = 0; i < ports_.stacked.size(); ++i) {
      Value* value = body_.results()[ports_.stacked_result(i)];
      const Row form = form_of(value);
      const std::string port = writer_.port(ports_.stacked_output(i), form, ports_.stacked[i].reversed);
      writer_.line(kStep, fmt::format("{}.store({});", port, row_of(value).name));
      Ints& stacked = result_.op.stacked;
      stacked.insert(stacked.end(), {static_cast<int64_t>(value->dtype()), value->rank()});
      for (const Dim& dim : value->dims()) stacked.push_back(dim.is_constant() ? dim.value() : PersistentLoop::kBatch);
    }
    for (size_t i = 0; i < carried.size(); ++i) {
      Value* next = body_.results()[LoopPorts::carried_result(i)];
      need(dims_of(next) == dims_of(ports_.carried[i]));
      writer_.line(kStep, fmt::format("{} = {};", carried[i].name, row_of(next).name));
      writer_.line(kEnd, fmt::format("{}.store({});", writer_.port(i, carried[i]), carried[i].name));
    }
  }

  bool is_fixed(const Value* value) const {
    return value->constant() != nullptr ||
           (value->producer() == nullptr && value->index() >= static_cast<int>(ports_.invariant_param(0)));
  }

  // The value in this form. One that is the same on every iteration is loaded once, and can be read in any form.
  Row row_of(Value* value, const Row& form) {
    const auto found = rows_.find(value);
    if (found != rows_.end()) {
      need(found->second.batched == form.batched && found->second.width == form.width);
      return found->second;
    }
    need(is_fixed(value));
    const Tensor* constant = value->constant();
    if (constant != nullptr && constant->count() == 1 && form.dtype == DType::f32) {
      return writer_.define(kStep, form, "{" + real_code(constant->get(0)) + "}");
    }
    const std::string port = writer_.port(next_port(), form);
    result_.fixed.push_back(constant != nullptr ? value : ports_.invariant[value->index() - ports_.invariant_param(0)]);
    return rows_[value] = writer_.define(kBegin, form, port + ".load()");
  }
  Row row_of(Value* value) { return row_of(value, form_of(value)); }

  // An operand that broadcasts to `result`: along the batch, along all of a row, both or neither.
  Row operand_of(Value* value, const Value* result) {
    const Dims& dims = dims_of(value);
    const int axis = row_axis(dims_of(result)) - result->rank() + value->rank();
    need(axis <= 0 || (leading_axis(dims) >= axis - 1 && (dims[axis - 1] == result_.rows || dims[axis - 1] == Dim(1))));
    const Row form = form_of(value, axis > 0 && dims[axis - 1] != Dim(1) ? axis : 0);
    need(form.width == 1 || form.width == form_of(result).width);
    return row_of(value, form);
  }

  void set(const Value* value, Row row) {
    const Row form = form_of(value);
    need(row.width == form.width && (form.batched || !row.batched));
    row.batched = form.batched;
    rows_[value] = row;
  }

  void translate(const Node& node) {
    need(node.checks.empty() && !node.is_dynamic && node.output_count() == 1);
    if (node.op().has(kView) || is_like_a_view(node)) return set(node.output(), row_of(node.input(0)));
    if (node.is(op::MatMul)) return multiply(node);
    if (node.is(op::Slice)) return slice(node);
    if (node.is(op::Concat)) return concatenate(node);
    if (node.is(op::LayerNorm)) return normalize(node);
    if (node.is(op::Softmax)) return softmax(node);
    if (const auto reduction = as_reduction(node)) return reduce(node, *reduction);
    compute(node);
  }

  static std::string expression_of(const Node& node) {
    if (const auto binary = as_binary(node)) return fmt::format("math::{}(a, b)", op_name(*binary));
    if (node.is(op::Where)) return "a ? b : c";
    if (node.is(op::Cast)) return fmt::format("convert<{}>(a)", type_code(node.output()->dtype()));
    if (node.is(op::Expand)) return "a";
    const auto unary = as_unary(node);
    need(unary.has_value());
    if (unary->function == Unary::Not) return "math::Not(a, a, a)";
    need(node.input(0)->dtype() == DType::f32);
    return step_activation_code(*unary, "a");
  }

  void compute(const Node& node) {
    const std::string expression = expression_of(node);
    std::vector<Row> operands;
    for (size_t i = 0; i < (node.is(op::Expand) ? 1 : node.inputs().size()); ++i) {
      need(i == 0 || node.is(op::Where) || node.input(i)->dtype() == node.input(0)->dtype());
      operands.push_back(operand_of(node.input(i), node.output()));
    }
    const Row form = form_of(node.output());
    set(node.output(), writer_.map(form.dtype, form.width, expression, operands));
  }

  Row floats_of(Value* value) {
    need(value->dtype() == DType::f32);
    return row_of(value);
  }

  // Every product of the same operand is done at once, with one exchange.
  void multiply(const Node& node) {
    const Row row = floats_of(node.input(0));
    const auto matrix_of = [&](const Node* user) -> const Tensor* {
      const Tensor* matrix =
          user->is(op::MatMul) && user->input(0) == node.input(0) ? user->input(1)->constant() : nullptr;
      return matrix != nullptr && matrix->rank() == 2 && matrix->shape[0] == row.width && matrix->count() > 0 ? matrix
                                                                                                              : nullptr;
    };
    need(matrix_of(&node) != nullptr && is_outermost(node.input(0), node.input(0)->rank() - 1));
    std::vector<const Node*> products;
    std::vector<Run> runs;
    std::vector<float> columns;
    for (const Node* user : node.input(0)->users()) {
      const Tensor* matrix = matrix_of(user);
      if (matrix == nullptr) continue;
      products.push_back(user);
      runs.push_back({std::ssize(columns) / row.width,
                      count_of(dims_of(user->output()), user->output()->rank() - 1, user->output()->rank())});
      for (int64_t column = 0; column < runs.back().length; ++column) {
        for (int64_t k = 0; k < row.width; ++k) columns.push_back(matrix->as<float>()[k * runs.back().length + column]);
      }
    }
    result_.matrices.push_back(Tensor::from_floats({std::ssize(columns) / row.width, row.width}, columns));
    const std::vector<Row> parts = writer_.multiply(row, runs);
    for (size_t i = 0; i < parts.size(); ++i) set(products[i]->output(), parts[i]);
  }

  // What a Slice takes of each row, if that is one run.
  std::optional<Run> run_of(const Node& node) const {
    if (!node.is(op::Slice)) return std::nullopt;
    const auto starts = lower::constant_ints(node.input(1));
    const auto axes = node.input(3) != nullptr ? lower::constant_ints(node.input(3)) : std::nullopt;
    const auto steps = node.input(4) != nullptr ? lower::constant_ints(node.input(4)) : std::nullopt;
    if (!starts || (node.input(3) != nullptr && !axes)) return std::nullopt;
    if (node.input(4) != nullptr && steps != Ints(starts->size(), 1)) return std::nullopt;
    const Dims &whole = dims_of(node.input(0)), &part = dims_of(node.output());
    const int rank = node.output()->rank();
    Run run{0, form_of(node.output()).width};
    for (size_t i = 0; i < starts->size(); ++i) {
      const int axis = normalize_axis(axes ? (*axes)[i] : static_cast<int64_t>(i), rank);
      if (part[axis] == whole[axis]) continue;
      if (!is_outermost(node.input(0), axis) || row_axis(part) != row_axis(whole)) return std::nullopt;
      const int64_t start = (*starts)[i];
      run.offset =
          std::max<int64_t>(start < 0 ? start + whole[axis].value() : start, 0) * count_of(whole, axis + 1, rank);
    }
    return run;
  }

  // Every slice of the same row is taken at once, with at most one barrier.
  void slice(const Node& node) {
    need(run_of(node).has_value());
    const Row row = floats_of(node.input(0));
    std::vector<const Node*> slices;
    std::vector<Run> runs;
    for (const Node* user : node.input(0)->users()) {
      const auto run = run_of(*user);
      if (!run) continue;
      slices.push_back(user);
      runs.push_back(*run);
    }
    const std::vector<Row> parts = writer_.slice(row, runs);
    for (size_t i = 0; i < parts.size(); ++i) set(slices[i]->output(), parts[i]);
  }

  static int axis_of(const Node& node) {
    return normalize_axis(node.attrs.integer("axis"), static_cast<int>(dims_of(node.output()).size()));
  }

  void concatenate(const Node& node) {
    need(is_outermost(node.output(), axis_of(node)));
    std::vector<Row> parts;
    for (Value* input : node.inputs()) {
      need(row_axis(dims_of(input)) == row_axis(node.output()->dims()));
      parts.push_back(floats_of(input));
    }
    set(node.output(), writer_.concatenate(parts));
  }

  void reduce(const Node& node, Reduction reduction) {
    const Dims& dims = dims_of(node.input(0));
    need(node.input(1) == nullptr || node.input(1)->constant() != nullptr);
    const uint32_t axes =
        reduced_axes(node.input(1) != nullptr ? node.input(1)->constant() : nullptr, node.input(0)->rank());
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      need(dims[axis] == Dim(1) || (axes >> axis & 1U) == (axis >= row_axis(dims) ? 1 : 0));
    }
    set(node.output(), writer_.reduce(reduction, floats_of(node.input(0))));
  }

  Row map(const std::string& expression, const std::vector<Row>& operands) {
    return writer_.map(DType::f32, operands[0].width, expression, operands);
  }

  void normalize(const Node& node) {
    need(is_outermost(node.output(), axis_of(node)));
    Row x = floats_of(node.input(0));
    Row variance;
    if (node.attrs.flag("rms")) {
      variance = writer_.reduce(Reduction::Mean, map("a * a", {x}));
    } else {
      const auto moments = writer_.moments(x);
      x = map("a - b", {x, moments.first});
      variance = moments.second;
    }
    x = map("a * b", {x, map(fmt::format("rsqrtf(a + {})", real_code(node.attrs.real("epsilon"))), {variance})});
    if (node.input(1) != nullptr) x = map("a * b", {x, operand_of(node.input(1), node.output())});
    if (node.input(2) != nullptr) x = map("a + b", {x, operand_of(node.input(2), node.output())});
    set(node.output(), x);
  }

  void softmax(const Node& node) {
    const Row x = floats_of(node.input(0));
    need(is_outermost(node.output(), axis_of(node)) && node.output()->dims()[axis_of(node)] == Dim(x.width));
    const Row powers = map("expf(a - b)", {x, writer_.reduce(Reduction::Max, x)});
    set(node.output(), map("a / b", {powers, writer_.reduce(Reduction::Sum, powers)}));
  }

  const Node& loop_;
  const LoopPorts ports_;
  const Graph& body_;
  CompiledLoop result_;
  RowWriter writer_{result_.op};
  std::map<const Value*, Row> rows_;
};

}  // namespace

std::optional<CompiledLoop> compile_loop(const Node& loop) {
  try {
    return LoopCompiler(loop).compile();
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

}  // namespace treadle::core::cuda::recurrent
