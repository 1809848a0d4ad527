// Ops that read an image at positions that are themselves data.

#include <algorithm>
#include <cmath>

#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/choice.h"
#include "ops/contents.h"
#include "ops/pad.h"

namespace treadle::core {
namespace {

constexpr int kMaxSpatialAxes = 3;
constexpr int64_t kMaxSamplesPerBin = 1024;  // along each axis

enum class Mode : uint8_t { linear, nearest, cubic };
constexpr std::string_view kModes[] = {"linear", "nearest", "cubic"};
enum class Outside : uint8_t { zeros, border, reflection };
constexpr std::string_view kOutsides[] = {"zeros", "border", "reflection"};

// Keys' cubic, with a = -0.75.
double cubic_weight(double distance) {
  if (distance <= 1) return (1.25 * distance - 2.25) * distance * distance + 1;
  return -0.75 * (((distance - 5) * distance + 8) * distance - 4);
}

// The weighted pixels of one channel that make up a sample. It starts as a single point and gains an axis at a time.
class Stencil {
 public:
  struct Tap {
    int64_t offset;
    double weight;
  };

  void add_axis(double position, int64_t size, Mode mode, PadMode outside) {
    constexpr double kFarAway = 4.0 * kMaxDimension;
    position = std::isnan(position) ? -kFarAway : std::clamp(position, -kFarAway, kFarAway);
    const int width = mode == Mode::nearest ? 1 : mode == Mode::linear ? 2 : 4;
    const double first =
        mode == Mode::nearest ? std::nearbyint(position) : std::floor(position) - (mode == Mode::cubic ? 1 : 0);
    const Stencil narrower = *this;
    count_ = 0;
    for (int i = 0; i < width && size > 0; ++i) {
      const int64_t index = padded_index(outside, static_cast<int64_t>(first) + i, size);
      const double distance = std::abs(first + i - position);
      const double weight = mode == Mode::nearest ? 1 : mode == Mode::linear ? 1 - distance : cubic_weight(distance);
      if (index < 0) continue;
      for (const Tap& tap : narrower.taps()) taps_[count_++] = {tap.offset * size + index, tap.weight * weight};
    }
  }

  std::span<const Tap> taps() const { return std::span(taps_).first(count_); }

  double sum(const View& x, int64_t plane) const {
    double total = 0;
    for (const Tap& tap : taps()) total += tap.weight * load(x, plane + tap.offset);
    return total;
  }

 private:
  std::array<Tap, 1 << 2 * kMaxSpatialAxes> taps_{{{0, 1}}};
  size_t count_ = 1;
};

PadMode outside_mode(const Attrs& attrs) {
  const auto outside = choice_of<Outside>(attrs, "padding", kOutsides);
  if (outside != Outside::reflection) return outside == Outside::zeros ? PadMode::constant : PadMode::edge;
  return attrs.flag("align_corners") ? PadMode::reflect : PadMode::symmetric;
}

void infer_grid_sample(Inference& in) {
  choice_of<Mode>(in.attrs(), "mode", kModes);
  outside_mode(in.attrs());
  in.require_float(0);
  in.require_float(1);
  if (!in.ranks_known()) return in.set(Type(in.dtype(0)));
  const Type& x = in.in(0);
  require(x.rank() > 2 && x.rank() <= 2 + kMaxSpatialAxes, "the input must have 1 to {} spatial axes", kMaxSpatialAxes);
  const Dims grid = in.dims(1, x.rank());
  in.require_equal(grid.back(), x.rank() - 2, "the grid must end in a coordinate for each of the {} spatial axes",
                   x.rank() - 2);
  Dims dims{in.unify(x.dim(0), grid[0], "the batch sizes"), x.dim(1)};
  dims.insert(dims.end(), grid.begin() + 1, grid.end() - 1);
  in.set({x.dtype, std::move(dims)});
}

void run_grid_sample(Operands& op) {
  const View &x = op.in(0), &grid = op.in(1), &y = op.out();
  const auto mode = choice_of<Mode>(op.attrs(), "mode", kModes);
  const PadMode outside = outside_mode(op.attrs());
  const bool align_corners = op.attrs().flag("align_corners");
  const int axes = x.rank() - 2;
  const int64_t channels = x.shape[1], plane = x.shape.count(2, x.rank()), points = y.shape.count(2, y.rank());
  for (int64_t point = 0; point < y.shape[0] * points; ++point) {
    Stencil stencil;
    for (int axis = 0; axis < axes; ++axis) {
      const auto size = static_cast<double>(x.shape[2 + axis]);
      const double fraction = (load(grid, (point + 1) * axes - 1 - axis) + 1) / 2;
      stencil.add_axis(align_corners ? fraction * (size - 1) : fraction * size - 0.5, x.shape[2 + axis], mode, outside);
    }
    const int64_t first = point / points * channels, place = point % points;
    for (int64_t channel = first; channel < first + channels; ++channel)
      store(y, channel * points + place, stencil.sum(x, channel * plane));
  }
}

void infer_roi_align(Inference& in) {
  in.require_float(0);
  in.require_float(1);
  in.require_integer(2);
  const Ints& size = in.attrs().ints("size");
  require(size.size() == 2 && size[0] > 0 && size[1] > 0, "the size must be a positive height and width");
  const Dims x = in.dims(0, 4), boxes = in.dims(1, 2);
  in.require_equal(boxes[1], 4, "a box must have 4 coordinates");
  in.set({in.dtype(0),
          {in.unify(boxes[0], in.dims(2, 1)[0], "the numbers of boxes and of batch indices"), x[1], size[0], size[1]}});
}

// The sample positions of one box along one axis (0 for rows, 1 for columns).
struct BoxAxis {
  BoxAxis(const Operands& op, int64_t box, int axis)
      : size(op.in(0).shape[2 + axis]), samples(op.attrs().integer("samples")) {
    const bool half_pixel = op.attrs().flag("half_pixel");
    const double low = load(op.in(1), 4 * box + 1 - axis), extent = load(op.in(1), 4 * box + 3 - axis) - low;
    start = low - (half_pixel ? 0.5 : 0);
    bin = (half_pixel ? extent : std::max(extent, 1.0)) / static_cast<double>(op.out().shape[2 + axis]);
    const double wanted = samples > 0 ? static_cast<double>(samples) : std::max(0.0, std::ceil(bin));
    require(wanted <= kMaxSamplesPerBin, "box {} would take {} samples across a bin; the limit is {}", box, wanted,
            kMaxSamplesPerBin);
    samples = static_cast<int64_t>(wanted);
  }

  // Within a pixel of the image the edge is read; further out, zero.
  void add_to(Stencil& stencil, int64_t cell, int64_t sample) const {
    const double position =
        start + bin * (static_cast<double>(cell) + (static_cast<double>(sample) + 0.5) / static_cast<double>(samples));
    const auto extent = static_cast<double>(size);
    if (position >= -1 && position <= extent)
      stencil.add_axis(std::min(std::max(position, 0.0), extent - 1), size, Mode::linear, PadMode::edge);
    else
      stencil.add_axis(0, 0, Mode::nearest, PadMode::constant);
  }

  int64_t size, samples;
  double start, bin;
};

// As in Caffe2, where the op comes from, the maximum is over the weighted corners and not the interpolated values.
double largest_term(const Stencil& stencil, const View& x, int64_t plane) {
  double largest = stencil.taps().empty() ? 0 : -HUGE_VAL;
  for (const Stencil::Tap& tap : stencil.taps()) largest = std::max(largest, tap.weight * load(x, plane + tap.offset));
  return largest;
}

void run_roi_align(Operands& op) {
  const View &x = op.in(0), &y = op.out();
  const bool takes_max = op.attrs().flag("max");
  const int64_t channels = x.shape[1], plane = x.shape.count(2, 4), cells = y.shape.count(2, 4);
  std::vector<double> pooled(channels);
  for (int64_t box = 0; box < y.shape[0]; ++box) {
    const int64_t image = checked_index(op.in(2), box, x.shape[0]) * channels * plane;
    const BoxAxis rows(op, box, 0), columns(op, box, 1);
    const int64_t samples = rows.samples * columns.samples;
    for (int64_t cell = 0; cell < cells; ++cell) {
      std::ranges::fill(pooled, takes_max && samples > 0 ? -HUGE_VAL : 0);
      for (int64_t sample = 0; sample < samples; ++sample) {
        Stencil stencil;
        rows.add_to(stencil, cell / y.shape[3], sample / columns.samples);
        columns.add_to(stencil, cell % y.shape[3], sample % columns.samples);
        for (int64_t c = 0; c < channels; ++c)
          pooled[c] = takes_max ? std::max(pooled[c], largest_term(stencil, x, image + c * plane))
                                : pooled[c] + stencil.sum(x, image + c * plane) / static_cast<double>(samples);
      }
      for (int64_t c = 0; c < channels; ++c) store(y, (box * channels + c) * cells + cell, pooled[c]);
    }
  }
}

void map_grid_sample_axes(AxisMapping& mapping) {
  mapping.pass_run(0, 0, 0, 2);
  mapping.pass(1, 0, 0);
  mapping.pass_run(1, 1, 2, mapping.rank() - 2);
}

void map_roi_align_axes(AxisMapping& mapping) {
  mapping.pass(0, 1, 1);
  for (const int input : {1, 2}) mapping.pass(input, 0, 0);
}

const OpRegistration kRegistration{
    // GridSample(x [N, C, spatial...], grid [N, places..., coordinates]): x interpolated at each place. Coordinates
    // come last axis first, and run from -1 to 1 between the outer edges, or with align_corners the outer centres.
    {.name = "GridSample",
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"mode", kModes[0]}, {"padding", kOutsides[0]}, {"align_corners", false}},
     .infer = infer_grid_sample,
     .reference = run_grid_sample,
     .map_axes = map_grid_sample_axes},
    // RoiAlign(x [N, C, H, W], boxes [B, 4] as x1 y1 x2 y2 in pixels, images [B]): divides each box into `size`
    // bins, and pools bilinear samples in each: `samples` along each axis, or if that is 0 about one a pixel.
    {.name = "RoiAlign",
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = {{"size", Ints{1, 1}}, {"samples", 0}, {"max", false}, {"half_pixel", true}},
     .infer = infer_roi_align,
     .reference = run_roi_align,
     .map_axes = map_roi_align_axes},
};

}  // namespace
}  // namespace treadle::core
