// TensorFlow's CTC decoders. Both take logits [T, N, C] and lengths [N], and give each decoded path as a sparse
// matrix: int64 (row, position) pairs [K, 2], int64 labels [K], and the int64 shape [N, longest row].
#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "ir/inference.h"
#include "ir/operands.h"

namespace treadle::core {
namespace {

constexpr int64_t kMaxBeamWidth = 1 << 16;
constexpr double kImpossible = -HUGE_VAL;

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

double log_add(double a, double b) {
  const double high = std::max(a, b), low = std::min(a, b);
  return low == kImpossible ? high : high + std::log1p(std::exp(low - high));
}

// Prefix beam search over one row, with the last class as the blank.
class BeamSearch {
 public:
  explicit BeamSearch(size_t width) : width_(width) {
    prefixes_.push_back({.now = {0, kImpossible, 0}});
    beam_ = {&prefixes_.front()};
  }

  void step(Floats logits) {
    double total = kImpossible;
    for (const double logit : logits) total = log_add(total, logit);
    require(std::isfinite(total), "the logits of a step hold NaN or infinity");
    for (double& logit : logits) logit -= total;

    const std::vector<Prefix*> survivors = beam_;
    for (Prefix* prefix : survivors) prefix->before = prefix->now;
    for (Prefix* prefix : survivors) stay(*prefix, logits);
    std::stable_sort(beam_.begin(), beam_.end(), is_likelier);
    for (Prefix* prefix : survivors)
      if (would_enter(prefix->before.total))
        for (int64_t label = 0; label + 1 < std::ssize(logits); ++label) extend(*prefix, label, logits[label]);
  }

  // The labels of the prefix of this rank, and their log probability.
  std::pair<Ints, double> result(size_t rank) const {
    require(rank < beam_.size(), "the beam holds only {} paths", beam_.size());
    Ints labels;
    for (const Prefix* prefix = beam_[rank]; prefix->parent; prefix = prefix->parent) labels.push_back(prefix->label);
    std::reverse(labels.begin(), labels.end());
    return {labels, beam_[rank]->now.total};
  }

 private:
  // Log probabilities of the alignments that end in a blank, in the last label, and in either.
  struct Odds {
    double blank = kImpossible, label = kImpossible, total = kImpossible;
  };

  struct Prefix {
    Prefix* parent = nullptr;
    int64_t label = -1;
    Odds before, now;  // `now` is impossible for a prefix outside the beam
    std::map<int64_t, Prefix*> children;

    bool is_in_beam() const { return now.total != kImpossible; }
    // A label can repeat only after a blank.
    double odds_of_adding(int64_t next) const { return next == label ? before.blank : before.total; }
  };

  static bool is_likelier(const Prefix* a, const Prefix* b) { return a->now.total > b->now.total; }

  bool would_enter(double total) const {
    return total > kImpossible && (beam_.size() < width_ || total > beam_.back()->now.total);
  }

  static void stay(Prefix& prefix, const Floats& logits) {
    Odds& now = prefix.now;
    if (prefix.parent) {
      if (prefix.parent->is_in_beam()) now.label = log_add(now.label, prefix.parent->odds_of_adding(prefix.label));
      now.label += logits[prefix.label];
    }
    now.blank = prefix.before.total + logits.back();
    now.total = log_add(now.blank, now.label);
  }

  void extend(Prefix& parent, int64_t label, double logit) {
    const auto known = parent.children.find(label);
    Prefix* child = known == parent.children.end() ? nullptr : known->second;
    if (child && child->is_in_beam()) return;
    const double total = parent.odds_of_adding(label) + logit;
    if (!would_enter(total)) {
      // As in TensorFlow, a prefix that was pushed out during this step is then not extended either.
      if (child) child->before = {};
      return;
    }
    if (!child) child = parent.children[label] = &prefixes_.emplace_back(&parent, label);
    child->now = {kImpossible, total, total};
    if (beam_.size() == width_) {
      beam_.back()->now = {};
      beam_.pop_back();
    }
    beam_.insert(std::upper_bound(beam_.begin(), beam_.end(), child, is_likelier), child);
  }

  size_t width_;
  std::deque<Prefix> prefixes_;
  std::vector<Prefix*> beam_;  // the likeliest first
};

void decode_by_beam(Operands& operands) {
  const int paths = static_cast<int>(operands.attrs().integer("paths"));
  const int64_t rows = operands.in(1).count();
  std::vector<std::vector<Ints>> decoded(paths);
  Floats odds;
  for (int64_t row = 0; row < rows; ++row) {
    BeamSearch search(operands.attrs().integer("width"));
    for_each_step(operands, row, [&](const Floats& logits) { search.step(logits); });
    for (int path = 0; path < paths; ++path) {
      auto [labels, total] = search.result(path);
      if (operands.attrs().flag("merge_repeated"))
        labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
      decoded[path].push_back(std::move(labels));
      odds.push_back(total);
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
