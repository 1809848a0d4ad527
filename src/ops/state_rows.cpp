#include "ops/state_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "ir/inference.h"

namespace treadle::core {
namespace {

// Records lie anywhere in a table far larger than the caches, so they are asked for this many rows ahead.
constexpr int64_t kRowsAhead = 4;
constexpr size_t kCacheLine = 64;

void infer_load(Inference& in) {
  for (int i = 1; i < in.input_count(); ++i) {
    Type state = in.in(i).without_value();
    (*state.shape)[in.attrs().ints("axes")[i - 1]] = in.in(0).dim(0);
    in.set(i - 1, state);
  }
}

void infer_store(Inference& in) { in.set({DType::boolean, in.in(0).dims()}); }

// Adding one to an exponent of all ones carries into the sign. With no comparisons, the loop vectorises.
template <class Bits>
bool has_non_finite(const char* data, size_t bytes, Bits exponent) {
  const Bits one = exponent & (~exponent + 1);
  Bits carries = 0;
  for (size_t i = 0; i < bytes; i += sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, data + i, sizeof(Bits));
    carries |= (bits & exponent) + one;
  }
  return std::countl_one(carries) > 0;
}

bool has_non_finite(DType dtype, const char* data, size_t bytes) {
  if (dtype == DType::f32) return has_non_finite(data, bytes, uint32_t{0xff} << 23);
  return dtype == DType::f64 && has_non_finite(data, bytes, uint64_t{0x7ff} << 52);
}

void run_reference(Operands& operands) { move_rows(operands, 0, operands.in(0).count()); }

const OpDef kLoadRows{.name = op::LoadRows,
                      .max_inputs = kVariadic,
                      .attrs = {{"axes", Ints{}}},
                      .infer = infer_load,
                      .reference = run_reference};
const OpDef kStoreRows{.name = op::StoreRows,
                       .max_inputs = kVariadic,
                       .attrs = {{"axes", Ints{}}, {"checked", Ints{}}},
                       .infer = infer_store,
                       .reference = run_reference};

}  // namespace

Values load_rows(Builder& b, Value* addresses, const std::vector<Tensor>& like, const Ints& axes) {
  Values inputs{addresses};
  for (const Tensor& row : like) inputs.push_back(b.constant(row));
  return like.empty() ? Values() : b.node(kLoadRows, inputs, {{"axes", axes}}).outputs();
}

Value* store_rows(Builder& b, Value* addresses, const Values& states, const Ints& axes, const Ints& checked) {
  Values inputs{addresses};
  inputs.insert(inputs.end(), states.begin(), states.end());
  return b.node(kStoreRows, inputs, {{"axes", axes}, {"checked", checked}}).output();
}

void move_rows(const Operands& operands, int64_t first, int64_t last) {
  const bool stores = operands.node().is(op::StoreRows);
  const Ints& axes = operands.attrs().ints("axes");
  char* const* records = operands.in(0).as<char*>();
  const int64_t rows = operands.in(0).count();
  bool* flags = stores ? operands.out().as<bool>() : nullptr;
  if (stores) std::fill(flags + first, flags + last, false);
  size_t offset = 0;
  for (int i = 0; i < std::ssize(axes); ++i) {
    const View& state = stores ? operands.in(i + 1) : operands.out(i);
    const int64_t runs = state.shape.count(0, static_cast<int>(axes[i]));
    const size_t run_bytes = state.shape.count(static_cast<int>(axes[i]) + 1, state.rank()) * size_of(state.dtype);
    const size_t bytes = runs * run_bytes;
    const bool is_checked = stores && operands.attrs().ints("checked")[i] != 0;
    for (int64_t row = first; row < last && bytes > 0; ++row) {
      const char* ahead = records[std::min(row + kRowsAhead, last - 1)];
      for (size_t at = 0; ahead && at < bytes; at += kCacheLine) __builtin_prefetch(ahead + offset + at);
      if (!records[row]) continue;
      char* record = records[row] + offset;
      for (int64_t run = 0; run < runs; ++run) {
        char* dense = state.as<char>() + (run * rows + row) * run_bytes;
        std::memcpy(stores ? record + run * run_bytes : dense, stores ? dense : record + run * run_bytes, run_bytes);
      }
      if (is_checked) flags[row] |= has_non_finite(state.dtype, record, bytes);
    }
    offset += aligned_in_record(bytes);
  }
}

}  // namespace treadle::core
