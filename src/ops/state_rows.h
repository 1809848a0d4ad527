#pragma once

#include "ir/builder.h"
#include "ir/operands.h"

// Moves the states of a batch of streams between dense tensors and the streams' own records. These ops read and write
// memory by address, so they are not registered, and no file can name them.
namespace treadle::core {

namespace op {
// LoadRows(addresses int64 [N], like...){axes}: a state for each constant `like`, which has its dtype and its shape but
// for a size of 1 at axes[i], where the state has N. Row n comes from the record at addresses[n].
inline constexpr OpHandle LoadRows{"LoadRows"};
// StoreRows(addresses int64 [N], states...){axes, checked}: the other way, skipping rows whose address is 0. Gives
// bool [N]: whether the row has an infinity or a NaN in a float32 or float64 state whose flag in `checked` is set.
inline constexpr OpHandle StoreRows{"StoreRows"};
}  // namespace op

// Records lie where the ops run: in a back end's memory if it has kernels for both, and otherwise on the host.
Values load_rows(Builder& b, Value* addresses, const std::vector<Tensor>& like, const Ints& axes);
Value* store_rows(Builder& b, Value* addresses, const Values& states, const Ints& axes, const Ints& checked);

// A record holds a row of each state in turn, dense, at multiples of this. So does its address.
inline constexpr size_t kRecordAlignment = 16;
inline size_t aligned_in_record(size_t bytes) { return (bytes + kRecordAlignment - 1) & ~(kRecordAlignment - 1); }

// The work of either op on the host, for rows [first, last).
void move_rows(const Operands& operands, int64_t first, int64_t last);

}  // namespace treadle::core
