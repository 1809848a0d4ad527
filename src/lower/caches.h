#pragma once

#include <optional>

#include "ir/model.h"

namespace treadle::core::lower {

// An output that is an input on the next call.
struct Tie {
  size_t input, output;
};

// How a back end wants key-value caches kept.
struct CacheFormat {
  DType dtype;
  // [capacity, B, G, D], which grows with one copy, in place of [B, G, capacity, D].
  bool is_time_major;
  int64_t head_multiple, largest_head;
};

// A model whose attention appends to caches in place. The ties in `caches` keep their ports, but only the input's shape
// is read, and the output is empty. After the model's own inputs come a buffer for each, in this order, and then the
// lengths, each an int64 [1] with the number of keys that its caches hold.
struct CachedModel {
  Model model;
  std::vector<Tie> caches;
  std::vector<size_t> length_of;  // by cache; those that the model needs to be equally long share one
  // How many keys a call appends: a constant, or else the size of this axis of this input.
  std::optional<int64_t> appended;
  size_t appended_input = 0;
  int appended_axis = 0;
};

// A tie is a cache if its output is its input with keys or values appended, and one Attention alone reads that. Nothing
// if there is none.
std::optional<CachedModel> cache_in_place(const Model& model, const std::vector<Tie>& ties, const CacheFormat& format);

// After widen(). The same for the carried values of every Loop, whose caches double when they are full. They are never
// time-major.
void cache_in_loops(Graph& graph, const CacheFormat& format);

}  // namespace treadle::core::lower
