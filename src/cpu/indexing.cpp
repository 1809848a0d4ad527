// Gathers and scatters. Indices are turned into runs of consecutive elements, once for each shape if they are
// constant: exporters write a slice's assignment as a scatter of every element, which then is a few copies.
#include "ops/indexing.h"

#include <cstring>

#include "cpu/strided_copy.h"
#include "ops/strided.h"

namespace treadle::core::cpu {
namespace {

// The places in the data that the indices select, in order. They repeat in each of `blocks` equal parts of it.
class Selection {
 public:
  struct Run {
    int64_t packed, selected, length;  // where it starts among the selected elements, and in the data
  };

  int64_t blocks = 1;

  void reserve(int64_t runs) { runs_.reserve(runs); }
  void clear() {
    runs_.clear();
    count_ = 0;
  }
  void add(int64_t offset, int64_t length) {
    if (!runs_.empty() && runs_.back().selected + runs_.back().length == offset) {
      runs_.back().length += length;
    } else {
      runs_.push_back({count_, offset, length});
    }
    count_ += length;
  }
  const std::vector<Run>& runs() const { return runs_; }
  int64_t count() const { return count_; }

 private:
  std::vector<Run> runs_;
  int64_t count_ = 0;
};

int64_t index_at(const Call& call, int64_t position, int64_t size) {
  const View& indices = call.in(1);
  if (indices.dtype == DType::i64 || indices.dtype == DType::i32) {
    const int64_t index =
        indices.dtype == DType::i64 ? indices.as<int64_t>()[position] : indices.as<int32_t>()[position];
    if (index >= 0 && index < size) return index;
  }
  return checked_index(call.attrs(), indices, position, size);
}

// The attributes, with those that an op lacks as 0.
struct Axes {
  int64_t axis;
  int batch_dims;
};

// How many leading axes of the data a Gather's selection covers.
int covered_axes(const Call& call, Axes axes) {
  return axes.batch_dims == 0 ? 0 : normalize_axis(axes.axis, call.in(0).rank());
}

void select_along_axis(const Call& call, Axes axes, Selection& selection) {
  const View &x = call.in(0), &indices = call.in(1);
  const AxisView view = AxisView::of(x.shape, axes.axis);
  const int covered = covered_axes(call, axes);
  const int64_t blocks = x.shape.count(0, covered), blocks_per_batch = x.shape.count(axes.batch_dims, covered);
  const int64_t count = indices.shape.count(axes.batch_dims, indices.rank());
  selection.blocks = covered == 0 ? view.outer : 1;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = block / blocks_per_batch * count;
    for (int64_t i = 0; i < count; ++i) {
      selection.add((block * view.size + index_at(call, first + i, view.size)) * view.inner, view.inner);
    }
  }
}

void select_elements(const Call& call, Axes axes, Selection& selection) {
  const View &x = call.in(0), &indices = call.in(1);
  const int axis = normalize_axis(axes.axis, x.rank());
  Shape strides = x.shape.strides();
  const int64_t stride = strides[axis];
  strides[axis] = 0;
  for (RowWalk row(indices.shape, {strides}); row; row.next()) {
    for (int64_t i = 0; i < row.length(); ++i) {
      selection.add(row.at(0, i) + stride * index_at(call, row.start() + i, x.shape[axis]), 1);
    }
  }
}

void select_coordinates(const Call& call, Axes axes, Selection& selection) {
  const View &x = call.in(0), &indices = call.in(1);
  const int end = axes.batch_dims + static_cast<int>(indices.shape.back());
  const int64_t inner = x.shape.count(end, x.rank()), batches = x.shape.count(0, axes.batch_dims);
  const int64_t count = indices.shape.count(axes.batch_dims, indices.rank() - 1);
  for (int64_t batch = 0, position = 0; batch < batches; ++batch) {
    for (int64_t i = 0; i < count; ++i) {
      int64_t offset = batch;
      for (int axis = axes.batch_dims; axis < end; ++axis) {
        offset = offset * x.shape[axis] + index_at(call, position++, x.shape[axis]);
      }
      selection.add(offset * inner, inner);
    }
  }
}

using Select = void (*)(const Call&, Axes, Selection&);

class IndexKernel final : public CpuKernel {
 public:
  IndexKernel(const Node& node, Resources& resources, Select select)
      : CpuKernel(resources), select_(select), is_constant_(node.input(1)->constant() != nullptr) {
    const auto attribute = [&](std::string_view name) { return node.attrs.find(name) ? node.attrs.integer(name) : 0; };
    axes_ = {attribute("axis"), static_cast<int>(attribute("batch_dims"))};
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const Shape& indices = call.in(1).shape;
    int64_t runs = indices.count(0, indices.rank() - (select_ == select_coordinates ? 1 : 0));
    if (select_ == select_along_axis) runs *= call.in(0).shape.count(axes_.batch_dims, covered_axes(call, axes_));
    if (!is_constant_) state.selection.reserve(runs);
    state.is_selected = false;
    return 0;
  }

  void run(Call& call) const override {
    State& state = call.state<State>();
    if (!state.is_selected) {
      state.selection.clear();
      select_(call, axes_, state.selection);
      state.is_selected = is_constant_;
    }
    call.has(2) ? scatter(call, state.selection) : gather(call, state.selection);
  }

 private:
  struct State {
    Selection selection;
    bool is_selected;
  };

  static void copy_run(char* to, const char* from, int64_t bytes) {
    // The fixed size compiles to a plain move.
    bytes == sizeof(float) ? std::memcpy(to, from, sizeof(float)) : std::memcpy(to, from, bytes);
  }

  void gather(const Call& call, const Selection& selection) const {
    const View &x = call.in(0), &y = call.out();
    const int64_t bytes = size_of(x.dtype), runs = std::ssize(selection.runs()),
                  block_count = x.count() / selection.blocks;
    if (runs == 1) {
      return copy_block(routines_, size_of(x.dtype), x.as<char>() + selection.runs()[0].selected * bytes,
                        {block_count, 1}, y.data, {selection.count(), 1}, {selection.blocks, selection.count()});
    }
    pool_.split(selection.blocks * runs, pass_cycles(y.count()) + 3 * selection.blocks * runs, [&](Range all, int) {
      for_row_pieces(all, runs, [&](int64_t block, Range part) {
        const char* from = x.as<char>() + block * block_count * bytes;
        char* to = y.as<char>() + block * selection.count() * bytes;
        for (const Selection::Run& run : std::span(selection.runs()).subspan(part.begin, part.size())) {
          copy_run(to + run.packed * bytes, from + run.selected * bytes, run.length * bytes);
        }
      });
    });
  }

  static void scatter(const Call& call, const Selection& selection) {
    const View& y = call.out();
    const int64_t bytes = size_of(y.dtype);
    if (y.data != call.in(0).data) std::memcpy(y.data, call.in(0).data, y.bytes());
    for (const Selection::Run& run : selection.runs()) {
      copy_run(y.as<char>() + run.selected * bytes, call.in(2).as<char>() + run.packed * bytes, run.length * bytes);
    }
  }

  Select select_;
  bool is_constant_;
  Axes axes_;
};

template <Select kSelect>
std::unique_ptr<Kernel> make_indexing(const Node& node, Resources& resources) {
  if (node.attrs.find("reduction") != nullptr && node.attrs.text("reduction") != "none") return nullptr;
  return std::make_unique<IndexKernel>(node, resources, kSelect);
}

const KernelRegistration kKernels{
    {"Gather", make_indexing<select_along_axis>},
    {"GatherND", make_indexing<select_coordinates>},
    {"ScatterElements", make_indexing<select_elements>},
    {"ScatterND", make_indexing<select_coordinates>},
};

}  // namespace
}  // namespace treadle::core::cpu
