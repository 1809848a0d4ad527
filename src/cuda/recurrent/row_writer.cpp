#include "cuda/recurrent/row_writer.h"

#include <numeric>

#include "cuda/function.h"

namespace treadle::core::cuda::recurrent {

using enum PersistentLoop::Part;

Row RowWriter::define(PersistentLoop::Part part, Row like, const std::string& expression) {
  like.name = name('v');
  line(part,
       fmt::format("[[maybe_unused]] Row<{}, {}> {} = {};", type_code(like.dtype), like.width, like.name, expression));
  if (part == kBegin) op_.kept.push_back(like.width);
  return like;
}

std::string RowWriter::port(size_t index, const Row& like, bool reversed) {
  std::string port = name('p');
  line(kBegin, fmt::format("Port<{}, {}, {}, {}> {}(arguments, {});", type_code(like.dtype), like.width, like.batched,
                           reversed, port, index));
  return port;
}

Row RowWriter::map(DType dtype, int64_t width, const std::string& expression, const std::vector<Row>& operands) {
  Row result{.dtype = dtype, .width = width};
  std::string parameters, arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    parameters += fmt::format("{}{} {}", i > 0 ? ", " : "", type_code(operands[i].dtype), "abc"[i]);
    arguments += ", " + operands[i].name;
    result.batched |= operands[i].batched;
  }
  op_.computed.push_back(width);
  return define(kStep, result,
                fmt::format("map<{}, {}>([]({}) {{ return {}; }}{})", type_code(dtype), width, parameters, expression,
                            arguments));
}

Row RowWriter::reduce(Reduction reduction, const Row& row) {
  // In the order of Reduction: the identity, and the op that combines.
  constexpr std::pair<const char*, const char*> kForms[] = {
      {"0", "Add"}, {"0", "Add"}, {"-infinity()", "Max"}, {"infinity()", "Min"}, {"1", "Mul"}};
  const auto [identity, combine] = kForms[static_cast<int>(reduction)];
  const Row result =
      define(kStep, {.batched = row.batched},
             fmt::format("{}.reduce(iteration, {}, {}, [](float a, float b) {{ return math::{}(a, b); }})", reducer(),
                         row.name, identity, combine));
  if (reduction != Reduction::Mean) return result;
  return map(DType::f32, 1, "a / " + real_code(static_cast<double>(row.width)), {result});
}

std::pair<Row, Row> RowWriter::moments(const Row& row) {
  const std::string both = name('v');
  line(kStep, fmt::format("const float2 {} = {}.moments(iteration, {});", both, reducer(), row.name));
  const Row scalar{.batched = row.batched};
  return {define(kStep, scalar, "{" + both + ".x}"), define(kStep, scalar, "{" + both + ".y}")};
}

std::string RowWriter::reducer() {
  std::string reducer = name('r');
  ++op_.reducers;
  line(kSetup, fmt::format("const Reducer {}(weight_source);", reducer));
  return reducer;
}

std::string RowWriter::shuffle(int64_t width, int64_t period) {
  std::string shuffle = name('s');
  op_.shuffles.insert(op_.shuffles.end(), {width, period});
  line(kSetup, fmt::format("Shuffle<{}, {}> {}(weight_source);", width, period, shuffle));
  return shuffle;
}

std::vector<Row> RowWriter::read_runs(const std::string& holder, bool batched, std::span<const Run> runs) {
  std::vector<Row> parts;
  for (const Run& run : runs) {
    parts.push_back(define(kStep, {.width = run.length, .batched = batched},
                           fmt::format("{}.get<{}, {}>(iteration)", holder, run.offset, run.length)));
  }
  return parts;
}

std::vector<Row> RowWriter::slice(const Row& row, std::span<const Run> runs) {
  int64_t period = 0;
  // A single element must reach every thread, so it never stays in place.
  for (const Run& run : runs) period = run.length == 1 ? 1 : std::gcd(period, run.offset);
  const std::string holder = shuffle(row.width, period);
  line(kStep, fmt::format("{0}.put<0>(iteration, {1}); {0}.share();", holder, row.name));
  return read_runs(holder, row.batched, runs);
}

Row RowWriter::concatenate(std::span<const Row> parts) {
  int64_t width = 0, period = 0;
  bool batched = false;
  for (const Row& part : parts) {
    period = std::gcd(period, width);
    width += part.width;
    batched |= part.batched;
  }
  const std::string holder = shuffle(width, period);
  int64_t offset = 0;
  for (const Row& part : parts) {
    line(kStep, fmt::format("{}.put<{}>(iteration, {});", holder, offset, part.name));
    offset += part.width;
  }
  line(kStep, holder + ".share();");
  const Run whole[] = {{0, width}};
  return read_runs(holder, batched, whole).front();
}

std::vector<Row> RowWriter::multiply(const Row& row, std::span<const Run> runs) {
  const std::string product = name('m');
  line(kSetup, fmt::format("const RowMatmul<MATRIX_{}, {}> {}(weight_source);", op_.matrices++, row.width, product));
  line(kStep, fmt::format("{}.multiply(iteration, {});", product, row.name));
  return read_runs(product, row.batched, runs);
}

}  // namespace treadle::core::cuda::recurrent
