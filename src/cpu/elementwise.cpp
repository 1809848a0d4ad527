// Runs an Elementwise program on a block of elements at a time, so that its intermediate values stay in the nearest
// cache. Operands that are laid out like the block are read in place, and others are first broadcast into a register.
#include <numeric>
#include <utility>

#include "cpu/instruction.h"
#include "cpu/strided_copy.h"

namespace treadle::core::cpu {
namespace {

using lower::Elementwise;
using Step = Elementwise::Step;

constexpr int64_t kBlock = 512;
// A row this long is worth a block of its own.
constexpr int64_t kLongRow = 128;

// A plain elementwise node, which lowering leaves if its rank is unknown or it works on sizes, is a program too.
Elementwise program_of(const Node& node) {
  if (node.is(Elementwise::kOp)) return Elementwise::of(node);
  Elementwise program;
  const auto unary = as_unary(node);
  const auto binary = as_binary(node);
  Step step{.kind = unary                ? Step::Kind::unary
                    : binary             ? Step::Kind::binary
                    : node.is(op::Where) ? Step::Kind::where
                                         : Step::Kind::cast,
            .dtype = node.output()->dtype(),
            .unary = unary.value_or(Activation{}),
            .binary = binary.value_or(Binary::Add)};
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    program.steps.push_back({.dtype = node.input(i)->dtype(), .input = i});
    step.operands[i] = i;
  }
  program.outputs = {static_cast<int>(program.steps.size())};
  program.steps.push_back(step);
  return program;
}

// Where a step's value lies.
struct Home {
  enum Kind : uint8_t { kRegister, kOutput, kConstant } kind = kRegister;
  int64_t index = 0;  // an output's number, or a register's offset in floats
  Tensor constant;
};

class ElementwiseKernel final : public CpuKernel {
 public:
  ElementwiseKernel(const Node& node, Resources& resources) : CpuKernel(resources), program_(program_of(node)) {
    homes_.resize(program_.steps.size());
    for (int i = 0; i < std::ssize(program_.outputs); ++i) homes_[program_.outputs[i]] = {Home::kOutput, i};
    for (int i = 0; i < std::ssize(homes_); ++i) {
      const Step& step = program_.steps[i];
      if (step.kind == Step::Kind::constant) {
        homes_[i] = {Home::kConstant, 0, Tensor::from_doubles(step.dtype, {kBlock}, std::vector(kBlock, step.value))};
      } else if (step.kind == Step::Kind::load) {
        loads_.push_back(i);
      } else {
        instructions_.emplace_back(i, Instruction(routines_, program_, i));
      }
      // Roughly, in passes over the data. Functions after Clip need an exponential or a division.
      passes_ += step.kind == Step::Kind::unary && step.unary.function > Unary::Clip ? 4 : 1;
    }
    assign_registers();
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const Shape& shape = call.out().shape;
    state.strides.resize(loads_.size());
    for (size_t i = 0; i < loads_.size(); ++i) {
      const Step& load = program_.steps[loads_[i]];
      state.strides[i] = call.in(load.input).shape.broadcast_strides(shape.rank());
      if (load.length == 1) state.strides[i][shape.rank() - 1] = 0;
    }
    merge_axes(shape, state);
    const int last = state.grid.rank() - 1;
    state.rows = state.grid[last - 1];
    state.columns = state.grid[last];
    state.block_columns = std::clamp<int64_t>(state.columns, 1, kBlock);
    state.block_rows = state.columns >= kLongRow ? 1 : kBlock / state.block_columns;
    const int64_t aligned_rows = kLine / std::gcd(kLine, state.block_columns);  // keep each block on a cache line
    if (state.block_rows > aligned_rows) state.block_rows -= state.block_rows % aligned_rows;
    state.grid[last - 1] = divide_up(state.rows, state.block_rows);
    state.grid[last] = divide_up(state.columns, state.block_columns);
    state.cycles = pass_cycles(shape.count()) * passes_ / 2;
    return state.scratch.plan(0, register_floats_ + 4 * std::ssize(homes_),
                              pool_.threads_for(state.cycles) > 1 ? pool_.threads() : 1);
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    pool_.split(state.grid.count(), state.cycles,
                [&](Range blocks, int worker) { run_blocks(call, state, blocks, state.scratch.of(call, worker)); });
  }

 private:
  struct State {
    // The merged axes, with the last two counted in blocks, and each load's strides along them.
    Shape grid;
    std::vector<Shape> strides;
    int64_t rows, columns, block_rows, block_columns, cycles;
    Scratch scratch;
  };

  struct Slot {
    const void* value;
    const void* broadcast_from;  // what a load's register holds
  };

  // A load keeps its register, whose contents may serve the next block too. Other values pass theirs on.
  void assign_registers() {
    const auto fresh = [&](int step) {
      homes_[step].index = register_floats_;
      register_floats_ += kBlock * size_of(program_.steps[step].dtype) / int64_t{sizeof(float)};
    };
    for (const int load : loads_) fresh(load);
    std::vector<int> last_use(homes_.size());
    for (const auto& [index, instruction] : instructions_) {
      for (const int operand : program_.steps[index].operands) {
        if (operand >= 0) last_use[operand] = index;
      }
    }
    std::vector<int> owners;
    for (const auto& [index, instruction] : instructions_) {
      if (homes_[index].kind != Home::kRegister) continue;
      const auto free = std::ranges::find_if(owners, [&, at = index](int owner) {
        return last_use[owner] <= at && program_.steps[owner].dtype == program_.steps[at].dtype;
      });
      if (free == owners.end()) {
        fresh(owners.emplace_back(index));
      } else {
        homes_[index].index = homes_[std::exchange(*free, index)].index;
      }
    }
  }

  // Drops axes of size 1 and joins those that every load walks as one. Leaves at least two.
  static void merge_axes(const Shape& shape, State& state) {
    state.grid = {};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      const int last = state.grid.rank() - 1;
      const auto continues = [&](const Shape& strides) { return strides[last] == strides[axis] * shape[axis]; };
      if (last >= 0 && std::ranges::all_of(state.strides, continues)) {
        state.grid[last] *= shape[axis];
      } else {
        state.grid.push_back(shape[axis]);
      }
      for (Shape& strides : state.strides) strides[state.grid.rank() - 1] = strides[axis];
    }
    if (state.grid.rank() >= 2) return;
    for (Shape& strides : state.strides) strides = {0, state.grid.rank() == 1 ? strides[0] : 1};
    state.grid = {1, state.grid.count()};
  }

  void run_blocks(const Call& call, const State& state, Range blocks, float* registers) const {
    auto* slots = reinterpret_cast<Slot*>(registers + register_floats_);
    for (size_t i = 0; i < homes_.size(); ++i) slots[i] = {homes_[i].constant.data, nullptr};
    const int last = state.grid.rank() - 1;
    Shape index = index_in(state.grid, blocks.begin);
    for (int64_t block = blocks.begin; block < blocks.end; ++block, advance(index, state.grid)) {
      const int64_t row = index[last - 1] * state.block_rows, column = index[last] * state.block_columns;
      const Block size{std::min(state.block_rows, state.rows - row),
                       std::min(state.block_columns, state.columns - column)};
      for (size_t i = 0; i < loads_.size(); ++i) {
        const Shape& strides = state.strides[i];
        int64_t offset = row * strides[last - 1] + column * strides[last];
        for (int axis = 0; axis < last - 1; ++axis) offset += index[axis] * strides[axis];
        load(call, state, loads_[i], offset, {strides[last - 1], strides[last]}, size, registers, slots[loads_[i]]);
      }
      int64_t plane = 0;
      for (int axis = 0; axis < last - 1; ++axis) plane = plane * state.grid[axis] + index[axis];
      execute(call, (plane * state.rows + row) * state.columns + column, size.rows * size.columns, registers, slots);
    }
  }

  void load(const Call& call, const State& state, int index, int64_t offset, Block strides, Block size,
            float* registers, Slot& slot) const {
    const Step& step = program_.steps[index];
    const int bytes = size_of(step.dtype);
    const char* from = call.in(step.input).as<char>() + (step.begin + offset) * bytes;
    if (strides.columns == 1 && (size.rows == 1 || strides.rows == size.columns)) {
      slot = {from, nullptr};
    } else if (slot.broadcast_from != from) {
      float* to = registers + homes_[index].index;
      copy_block(routines_, bytes, from, strides, to, {size.columns, 1}, size);
      const bool is_whole = size.rows == std::min(state.block_rows, state.rows) && size.columns == state.block_columns;
      slot = {to, is_whole ? from : nullptr};
    }
  }

  void execute(const Call& call, int64_t offset, int64_t count, float* registers, Slot* slots) const {
    for (const auto& [index, instruction] : instructions_) {
      const Step& step = instruction.step;
      const Home& home = homes_[index];
      void* result = registers + home.index;
      if (home.kind == Home::kOutput)
        result = call.out(static_cast<int>(home.index)).as<char>() + offset * size_of(step.dtype);
      const auto operand = [&](int i) { return slots[std::max(step.operands[i], 0)].value; };
      instruction.loop(instruction, {operand(0), operand(1), operand(2)}, result, count);
      slots[index].value = result;
    }
  }

  Elementwise program_;
  std::vector<Home> homes_;  // by step
  std::vector<int> loads_;
  std::vector<std::pair<int, Instruction>> instructions_;  // each after its step's index
  int64_t register_floats_ = 0, passes_ = 0;
};

const KernelRegistration kKernels{{Elementwise::kOp, make_kernel<ElementwiseKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
