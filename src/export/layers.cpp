// Convolutions, pools, norms and resampling.
#include <algorithm>
#include <numeric>

#include "export/writer.h"
#include "ops/compose.h"
#include "ops/resize.h"
#include "ops/window.h"

namespace treadle::core::onnx {
namespace {

Ints window_sizes(const Node& n) {
  if (n.attrs.find("size")) return n.attrs.ints("size");
  const std::optional<Ints> sizes = to_ints({n.input(1)->dims().begin() + 2, n.input(1)->dims().end()});
  require(sizes.has_value(), "its weights' size is not fixed");
  return *sizes;
}

Attrs attributes_of(const std::vector<WindowAxis>& window) {
  Ints sizes, strides, dilations, pads(2 * window.size());
  for (const WindowAxis& axis : window) {
    pads[sizes.size()] = axis.pad_begin;
    pads[sizes.size() + window.size()] = axis.pad_end;
    sizes.push_back(axis.size);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  Attrs attrs{{"kernel_shape", sizes}, {"strides", strides}, {"dilations", dilations}};
  if (window[0].padding == WindowAxis::Padding::given) return attrs.set({"pads", pads});
  return attrs.set({"auto_pad", window[0].padding == WindowAxis::Padding::same_upper ? "SAME_UPPER" : "SAME_LOWER"});
}

// "Same" padding is spelled out where it does not depend on a dynamic dimension: runtimes refuse it with dilation.
Attrs forward_window(const Node& n) {
  const std::vector<WindowAxis> window = window_of(n.attrs, window_sizes(n));
  std::vector<WindowAxis> spelled;
  const Type& x = n.input(0)->type;
  for (const WindowAxis& axis : window) {
    const Dim size = axis.stride == 1 ? 1 : x.has_rank() ? x.dim(2 + std::ssize(spelled)) : Dim::symbol();
    if (!size.is_constant()) return attributes_of(window);
    spelled.push_back(axis.resolved(size.value()));
  }
  return attributes_of(spelled);
}

Texts export_conv(Writer& w, Builder&, Node& n) {
  return w.emit("Conv", w(n.inputs()), forward_window(n).set({"group", n.attrs.integer("groups")}));
}

Texts export_conv_transpose(Writer& w, Builder&, Node& n) {
  std::vector<WindowAxis> window = window_of(n.attrs, window_sizes(n));
  Ints extra = n.attrs.ints("output_padding");
  extra.resize(window.size());
  for (int i = 0; i < std::ssize(window); ++i) {
    // What is cropped is the same for every input, so it can be found for an input of 1.
    const Dim output = n.output()->dims()[2 + i] - (n.input(0)->dims()[2 + i] - 1) * window[i].stride;
    require(output.is_constant(), "its padding depends on a dynamic dimension");
    window[i] = window[i].resolved_transposed(1, output.value(), extra[i]);
    extra[i] = output.value() - window[i].extent() + window[i].pad_begin + window[i].pad_end;
  }
  const Attrs attrs = attributes_of(window).set({"group", n.attrs.integer("groups")}).set({"output_padding", extra});
  return w.emit("ConvTranspose", w({n.input(0), n.input(1), n.input(2)}), attrs);
}

Texts export_pool(Writer& w, Builder&, Node& n) {
  Attrs attrs = forward_window(n).set({"ceil_mode", n.attrs.flag("ceil_mode") && n.attrs.text("padding") == "given"});
  if (n.is(op::MaxPoolIndices)) return {w.emit("MaxPool", w(n.inputs()), attrs, 2)[1]};
  if (n.is(op::AveragePool)) attrs.set({"count_include_pad", n.attrs.flag("count_pads")});
  return w.emit(std::string(n.op().name), w(n.inputs()), attrs);
}

Texts export_layer_norm(Writer& w, Builder& b, Node& n) {
  Value *x = n.input(0), *scale = n.input(1), *bias = n.input(2);
  const int axis = normalize_axis(n.attrs.integer("axis"), x->rank());
  const Dims lane(x->dims().begin() + axis, x->dims().end());
  const double epsilon = n.attrs.real("epsilon");
  if (!n.attrs.flag("rms") && scale && scale->type.shape == lane && (!bias || bias->type.shape == lane))
    return w.emit("LayerNormalization", w(n.inputs()), {{"axis", axis}, {"epsilon", epsilon}});
  Ints axes(lane.size());
  std::iota(axes.begin(), axes.end(), axis);
  if (!n.attrs.flag("rms")) x = sub(b, x, reduce(b, "ReduceMean", x, axes, true));
  x = div(b, x, b.op("Sqrt", {add(b, reduce(b, "ReduceMean", mul(b, x, x), axes, true), epsilon)}));
  if (scale) x = mul(b, x, scale);
  return {w(bias ? add(b, x, bias) : x)};
}

Texts export_resize(Writer& w, Builder& b, Node& n) {
  const Resampling how = Resampling::of(n.attrs);
  Value *scales = n.input(kResizeScales), *sizes = n.input(kResizeSizes);
  require(how.phases == 0, "the standard cannot round coordinates as TensorFlow's bicubic does");
  require(!scales || !sizes, "it has both scales and sizes");
  Attrs attrs{{"mode", n.attrs.text("mode")},
              {"coordinate_transformation_mode", n.attrs.text("coordinates")},
              {"nearest_mode", n.attrs.text("rounding")},
              {"cubic_coeff_a", how.cubic_a},
              {"exclude_outside", how.exclude_outside},
              {"extrapolation_value", how.extrapolation},
              {"antialias", how.antialias}};
  if (how.coordinates == Resampling::Coordinates::tf_half_pixel_for_nn) {
    require(how.mode == Resampling::Mode::nearest && how.rounding == Resampling::Rounding::floor,
            "the standard has dropped its way of placing samples");
    attrs.set({"coordinate_transformation_mode", "half_pixel"}).set({"nearest_mode", "round_prefer_ceil"});
  }
  return w.emit("Resize",
                w({n.input(kResizeX), n.input(kResizeRoi), scales, sizes ? cast(b, sizes, DType::i64) : nullptr}),
                attrs);
}

Texts export_grid_sample(Writer& w, Builder&, Node& n) {
  return w.emit("GridSample", w(n.inputs()),
                {{"mode", n.attrs.text("mode")},
                 {"padding_mode", n.attrs.text("padding")},
                 {"align_corners", n.attrs.flag("align_corners")}});
}

Texts export_roi_align(Writer& w, Builder& b, Node& n) {
  const Ints& size = n.attrs.ints("size");
  const Attrs attrs{
      {"output_height", size[0]},
      {"output_width", size[1]},
      {"sampling_ratio", n.attrs.integer("samples")},
      {"mode", n.attrs.flag("max") ? "max" : "avg"},
      {"coordinate_transformation_mode", n.attrs.flag("half_pixel") ? "half_pixel" : "output_half_pixel"}};
  return w.emit("RoiAlign", w({n.input(0), n.input(1), cast(b, n.input(2), DType::i64)}), attrs);
}

Texts export_fourier(Writer& w, Builder& b, Node& n) {
  require(!n.attrs.flag("inverse") || !n.attrs.flag("onesided"), "this opset has no inverse of a one-sided spectrum");
  const auto scalar = [&](Value* x) { return x ? reshape(b, cast(b, x, DType::i64), Ints{}) : nullptr; };
  return w.emit("DFT", w({n.input(0), scalar(n.input(2)), scalar(n.input(1))}), n.attrs);
}

const ExporterRegistration kExporters{
    {"Conv", export_conv},
    {"ConvTranspose", export_conv_transpose},
    {"MaxPool MaxPoolIndices AveragePool", export_pool},
    {"LayerNorm", export_layer_norm},
    {"Resize", export_resize},
    {"GridSample", export_grid_sample},
    {"RoiAlign", export_roi_align},
    {"Fourier", export_fourier},
};

}  // namespace
}  // namespace treadle::core::onnx
