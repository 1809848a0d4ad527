// TensorFlow's CTC decoders. Both take logits [T, N, C] and lengths [N], and give each decoded path as a sparse
// matrix: int64 (row, position) pairs [K, 2], int64 labels [K], and the int64 shape [N, longest row].
#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/prefix_beam.h"

namespace treadle::core {
namespace {

constexpr int64_t kMaxBeamWidth = 1 << 16;

void infer_decoder(Inference& inference, int paths) {
  inference.require_float(0);
  inference.require_integer(1);
  const Dims logits = inference.dims(0, 3);
  const Dim rows = inference.unify(logits[1], inference.dims(1, 1)[0], "the batch sizes of the logits and the lengths");
  inference.require_at_least(logits[2], 1, "the logits have no classes");
  Dims counts;
  for (int path = 0; path < paths; ++path) counts.push_back(Inference::fresh());
  for (int path = 0; path < paths; ++path) inference.set(path, Type(DType::i64, {counts[path], 2}));
  for (int path = 0; path < paths; ++path) inference.set(paths + path, Type(DType::i64, {counts[path]}));
  for (int path = 0; path < paths; ++path) inference.set(2 * paths + path, Type(DType::i64, {2}));
  inference.set(3 * paths, Type(inference.dtype(0), {rows, paths}));
}

void infer_beam_decoder(Inference& inference) {
  const int64_t width = inference.attrs().integer("width"), paths = inference.attrs().integer("paths");
  require(paths >= 1 && paths <= width && width <= kMaxBeamWidth,
          "cannot take {} paths from a beam of width {}; the widest is {}", paths, width, kMaxBeamWidth);
  infer_decoder(inference, static_cast<int>(paths));
}

// Calls visit(logits) for each step of one row.
template <class Visit>
void for_each_step(const Operands& operands, int64_t row, const Visit& visit) {
  const View& logits = operands.in(0);
  const int64_t length = operands.in(1).get_int(row), classes = logits.shape[2];
  require(length <= logits.shape[0], "row {} has length {}, but there are {} steps", row, length, logits.shape[0]);
  Floats step(classes);
  for (int64_t t = 0; t < length; ++t) {
    for (int64_t c = 0; c < classes; ++c) step[c] = logits.get((t * logits.shape[1] + row) * classes + c);
    visit(step);
  }
}

void write_path(Operands& operands, int path, int paths, const std::vector<Ints>& rows) {
  Ints places, labels;
  int64_t longest = 0;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (int64_t i = 0; i < std::ssize(rows[row]); ++i) places.insert(places.end(), {row, i});
    labels.insert(labels.end(), rows[row].begin(), rows[row].end());
    longest = std::max(longest, std::ssize(rows[row]));
  }
  const auto write = [&](int output, const Shape& shape, const Ints& values) {
    std::copy(values.begin(), values.end(), operands.allocate(output, shape).as<int64_t>());
  };
  write(path, {std::ssize(labels), 2}, places);
  write(paths + path, {std::ssize(labels)}, labels);
  write(2 * paths + path, {2}, {std::ssize(rows), longest});
}

void decode_greedily(Operands& operands) {
  const int64_t classes = operands.in(0).shape[2], given = operands.attrs().integer("blank");
  require(given >= -classes && given < classes, "the blank is {}, but there are {} classes", given, classes);
  const int64_t blank = given < 0 ? given + classes : given;
  const bool merges = operands.attrs().flag("merge_repeated");
  std::vector<Ints> rows(operands.in(1).count());
  Floats costs(rows.size());
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    int64_t previous = blank;
    for_each_step(operands, row, [&](const Floats& logits) {
      const int64_t best = std::max_element(logits.begin(), logits.end()) - logits.begin();
      costs[row] -= logits[best];
      if (best != blank && !(merges && best == previous)) rows[row].push_back(best);
      previous = best;
    });
  }
  write_path(operands, 0, 1, rows);
  operands.allocate(3, {std::ssize(rows), 1}).assign(costs);
}

// With the last class as the blank.
PrefixBeam search_row(const Operands& operands, int64_t row) {
  const auto classes = static_cast<int32_t>(operands.in(0).shape[2]);
  PrefixBeam beam(operands.attrs().integer("width"), classes, classes - 1, PrefixBeam::Order::by_index);
  std::vector<PrefixBeam::Label> labels(classes - 1);
  for_each_step(operands, row, [&](const Floats& logits) {
    const double highest = *std::ranges::max_element(logits);
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit - highest);
    const double total = highest + std::log(sum);
    require(std::isfinite(total), "the logits of a step hold NaN or infinity");
    for (int32_t label = 0; label + 1 < classes; ++label) labels[label] = {label, logits[label] - total};
    beam.step([&](int32_t label) { return logits[label] - total; }, labels);
  });
  return beam;
}

void decode_by_beam(Operands& operands) {
  const int paths = static_cast<int>(operands.attrs().integer("paths"));
  const int64_t rows = operands.in(1).count();
  std::vector<std::vector<Ints>> decoded(paths);
  Floats odds;
  for (int64_t row = 0; row < rows; ++row) {
    const PrefixBeam beam = search_row(operands, row);
    require(paths <= std::ssize(beam), "the beam holds only {} paths", beam.size());
    for (int path = 0; path < paths; ++path) {
      Ints labels = beam.labels(path);
      if (operands.attrs().flag("merge_repeated"))
        labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
      decoded[path].push_back(std::move(labels));
      odds.push_back(beam.odds(path));
    }
  }
  for (int path = 0; path < paths; ++path) write_path(operands, path, paths, decoded[path]);
  operands.allocate(3 * paths, {rows, paths}).assign(odds);
}

const OpRegistration kOps{
    // CTCGreedyDecode(logits, lengths): the sparse path of each step's best class without the blanks, and then
    // [N, 1] the negated sum of those logits.
    OpDef{.name = "CTCGreedyDecode",
          .min_inputs = 2,
          .max_inputs = 2,
          .attrs = {{"merge_repeated", true}, {"blank", -1}},
          .traits = kSizesItself,
          .infer = [](Inference& inference) { infer_decoder(inference, 1); },
          .reference = decode_greedily},
    // CTCBeamDecode(logits, lengths): every path's pairs, then every path's labels, then their shapes, and last their
    // log probabilities [N, paths]. merge_repeated also merges equal labels that a blank had kept apart.
    OpDef{.name = "CTCBeamDecode",
          .min_inputs = 2,
          .max_inputs = 2,
          .attrs = {{"merge_repeated", false}, {"width", 1}, {"paths", 1}},
          .traits = kSizesItself,
          .infer = infer_beam_decoder,
          .reference = decode_by_beam},
};

}  // namespace
}  // namespace treadle::core
