// Runs a Chain depth first: a band of rows goes through all the links before the next is begun, so that what passes
// between them never leaves the core's cache. Small images go a link at a time instead.
#include <cstring>

#include "cpu/conv/chain.h"
#include "cpu/conv/layer.h"
#include "cpu/machine.h"

namespace treadle::core::cpu {
namespace {

template <class T>
using PerLink = std::array<T, kMaxLinks>;

int64_t line_floats(const Geometry& g) { return g.x.out * g.out_channels; }

class ChainKernel final : public CpuKernel {
 public:
  ChainKernel(const Node& node, Resources& resources) : CpuKernel(resources) {
    for (const Node* link : node.region().nodes()) {
      if (!link->is(op::Const)) links_.push_back(make_layer(*link, resources));
    }
    last_ = static_cast<int>(links_.size()) - 1;
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    int64_t own_scratch = 0, cycles = 0, passed = 0;
    for (int i = 0; i <= last_; ++i) {
      const Geometry& g = state.geometry[i] =
          links_[i]->geometry(i == 0 ? call.in(0).shape : state.geometry[i - 1].output());
      own_scratch = std::max(own_scratch, links_[i]->scratch_floats(g));
      cycles += links_[i]->cycles(g);
      if (i < last_) passed += static_cast<int64_t>(checked_bytes(DType::f32, g.output()) / sizeof(float));
    }
    const int threads = pool_.threads_for(cycles);
    state.tasks = passed / threads > cache_floats() * 3 / 4 ? band_tasks(state, threads) : 0;
    if (state.tasks > 0) {
      for (state.band = 1; state.band < state.geometry[last_].y.out; ++state.band) {
        if (place_buffers(state, state.band + 1) > cache_floats() / 3) break;
      }
      return state.scratch.plan(0, place_buffers(state, state.band) + own_scratch, pool_.threads());
    }
    for (int i = 0; i <= last_; ++i) {
      const Geometry& g = state.geometry[i];
      state.partitions[i] = links_[i]->partition(g, pool_.threads_for(links_[i]->cycles(g)));
      state.buffers[i] = i == 0 ? 0 : state.buffers[i - 1] + round_up(state.geometry[i - 1].output().count(), kLine);
    }
    return state.scratch.plan(state.buffers[last_], own_scratch, pool_.threads());
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const Images images{floats_of(call, 0), floats_of(call, 1), call.out().as<float>()};
    if (state.tasks == 0) return run_by_links(call, state, images);
    const Geometry& g = state.geometry[last_];
    pool_.run(state.tasks, [&](int64_t task, int worker) {
      for_row_pieces(share(g.batch * g.y.out, task, state.tasks), g.y.out, [&](int64_t image, Range lines) {
        run_bands(state, images, image, lines, state.scratch.of(call, worker));
      });
    });
  }

  std::string describe(Call& call) const override {
    const State& state = call.state<State>();
    std::string text = fmt::format("Chain of {}", state.geometry[0].in_channels);
    for (int i = 0; i <= last_; ++i) text += fmt::format(" {} {}", links_[i]->name(), state.geometry[i].out_channels);
    return fmt::format("{} to {}, {}", text, call.out().shape,
                       state.tasks == 0 ? "a link at a time" : fmt::format("bands of {} rows", state.band));
  }

 private:
  struct State {
    PerLink<Geometry> geometry;
    PerLink<Partition> partitions;
    PerLink<int64_t> buffers;  // where each link's output lies in scratch; the last entry is their end
    int64_t tasks;             // 0 to go a link at a time
    int64_t band;              // rows of the last link
    Scratch scratch;
  };

  // A task that starts within an image computes again the rows that it shares with its neighbour, which must be few.
  int64_t band_tasks(const State& state, int threads) const {
    const Geometry& g = state.geometry[last_];
    if (threads == 1) return 1;
    if (g.batch % threads == 0 || g.batch > 4 * threads) return g.batch;
    int64_t shared = 0, stride = 1;
    for (int i = last_; i > 0; --i) {
      const WindowAxis& window = state.geometry[i].y.window;
      shared = std::max<int64_t>(shared * window.stride + window.extent() - window.stride, 0);
      stride *= window.stride;
      if (std::max(shared, stride) > kMaxDimension) return 0;
    }
    const int64_t lines = g.batch * g.y.out / threads;
    if (lines < 4 || lines * stride < 6 * shared) return 0;
    return threads *
           std::clamp<int64_t>(lines * stride / (32 * std::max<int64_t>(shared, 1)), 1, std::min<int64_t>(4, lines));
  }

  // Returns the floats that they take.
  int64_t place_buffers(State& state, int64_t band) const {
    PerLink<int64_t> lines;
    lines[last_] = band;
    for (int i = last_; i > 0; --i) {
      const Extent& y = state.geometry[i].y;
      lines[i - 1] = std::min(y.in, (lines[i] - 1) * y.window.stride + y.window.extent());
    }
    state.buffers[0] = 0;
    for (int i = 0; i < last_; ++i) {
      state.buffers[i + 1] = state.buffers[i] + round_up(lines[i] * line_floats(state.geometry[i]), kLine);
    }
    return state.buffers[last_];
  }

  void run_by_links(const Call& call, const State& state, Images images) const {
    const auto buffer = [&](int link) { return Scratch::shared(call) + state.buffers[link]; };
    for (int i = 0; i <= last_; ++i) {
      const Images own{i == 0 ? images.x : buffer(i - 1), i == last_ ? images.residual : nullptr,
                       i == last_ ? images.y : buffer(i)};
      links_[i]->run(pool_, state.geometry[i], state.partitions[i], own, call, state.scratch);
    }
  }

  void run_bands(const State& state, Images images, int64_t image, Range lines, float* scratch) const {
    const Geometry &first = state.geometry[0], &last = state.geometry[last_];
    const int64_t in_line = first.x.in * first.in_channels;
    const In x{images.x + image * first.y.in * in_line, in_line};
    const In residual = In{images.residual, line_floats(last)}.from(image * last.y.out);
    const Out y = Out{images.y, line_floats(last)}.from(image * last.y.out);
    const auto buffer = [&](int link) { return Out{scratch + state.buffers[link], line_floats(state.geometry[link])}; };
    PerLink<Range> held{}, fresh{};
    for (int64_t line = lines.begin; line < lines.end; line += state.band) {
      fresh[last_] = {line, std::min(lines.end, line + state.band)};
      for (int i = last_; i > 0; --i)
        fresh[i - 1] = make_room(buffer(i - 1), held[i - 1], state.geometry[i].y.inputs(fresh[i]));
      for (int i = 0; i <= last_; ++i) {
        if (fresh[i].size() == 0) continue;
        Geometry band = state.geometry[i];
        const float* from = i == 0 ? x[band.y.inputs(fresh[i]).begin] : buffer(i - 1).data;
        band.batch = 1;
        band.y = band.y.part(fresh[i]);
        const Images own = i == last_ ? Images{from, residual.from(line).data, y[line]}
                                      : Images{from, nullptr, buffer(i)[fresh[i].begin - held[i].begin]};
        links_[i]->compute(band, own, {0, band.pixels()}, {0, band.out_channels}, scratch + state.buffers[last_]);
      }
    }
  }

  // Moves the wanted rows that the buffer already holds to its start, and returns the others.
  static Range make_room(Out buffer, Range& held, Range wanted) {
    if (wanted.size() == 0) return {};
    const int64_t kept = std::max<int64_t>(held.end - wanted.begin, 0);
    if (kept > 0) std::memmove(buffer.data, buffer[wanted.begin - held.begin], kept * buffer.stride * sizeof(float));
    held = wanted;
    return {wanted.begin + kept, wanted.end};
  }

  std::vector<std::unique_ptr<Layer>> links_;
  int last_;
};

const KernelRegistration kKernels{{kChain, make_kernel<ChainKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
