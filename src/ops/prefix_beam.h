#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace treadle::core {

// CTC prefix beam search, a step at a time. Prefixes are nodes of a tree, so a step's cost does not depend on their
// length. All odds are logarithms of probabilities.
class PrefixBeam {
 public:
  // Limits the texts: the state after a label, or a negative number if no wanted text goes on so. The first state is 0.
  using Grammar = std::function<int32_t(int32_t state, int32_t label)>;
  using Odds = std::function<double(int32_t label)>;

  struct Label {
    int32_t index;
    double odds;
  };

  enum class Order : uint8_t {
    likeliest_first,
    // As in TensorFlow, where a prefix that is pushed out before its parent reaches it is not extended either.
    by_index,
  };

  PrefixBeam(size_t width, int32_t classes, int32_t blank, Order order, Grammar grammar = {});

  // Only `labels`, which are in the beam's order and lack the blank, may lengthen a prefix.
  void step(const Odds& odds, std::span<const Label> labels);
  // Keeps every prefix from now on.
  void stop_pruning() { width_ = SIZE_MAX; }

  // Ranks count from the likeliest.
  size_t size() const { return beam_.size(); }
  double odds(size_t rank) const { return beam_[rank].total; }
  int32_t state(size_t rank) const { return prefixes_[beam_[rank].prefix].state; }
  std::vector<int64_t> labels(size_t rank) const;

 private:
  static constexpr int32_t kNone = -1;
  static constexpr double kImpossible = -HUGE_VAL;

  // Of the alignments that end in a blank, in the last label, and in either.
  struct Alignments {
    double blank = kImpossible, label = kImpossible, total = kImpossible;
  };

  struct Prefix {
    bool is_in_beam() const { return now.total != kImpossible; }
    // A label can repeat only after a blank.
    double odds_before(int32_t next) const { return next == label ? before.blank : before.total; }

    int32_t parent = kNone, label = kNone, state = 0, first_child = kNone, next_sibling = kNone;
    Alignments before, now;
  };

  struct Entry {
    // Of two equals, the earlier is the likelier.
    bool operator<(const Entry& other) const { return total != other.total ? total > other.total : age < other.age; }

    double total;
    int32_t prefix;
    uint32_t age;
  };

  bool would_enter(double total) const {
    return total > kImpossible && (beam_.size() < width_ || total > beam_.front().total);
  }
  void stay(Prefix& prefix, const Odds& odds, double blank_odds);
  void extend(int32_t parent, std::span<const Label> labels);
  int32_t add_child(int32_t parent, int32_t label);
  void enter(int32_t prefix, double total);
  void release(int32_t prefix);

  size_t width_;
  int32_t blank_;
  Order order_;
  Grammar grammar_;
  std::vector<Prefix> prefixes_;  // the empty one first
  std::vector<Entry> beam_;       // sorted between steps, and a heap with the least likely on top during one
  std::vector<int32_t> survivors_, pushed_out_, unused_;
  std::vector<int32_t> children_;  // by label, of the prefix that is being extended
  uint32_t age_ = 0;
};

}  // namespace treadle::core
