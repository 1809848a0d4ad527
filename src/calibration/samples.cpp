#include "calibration/samples.h"

#include <algorithm>

#include "base/text.h"
#include "cpu/backend.h"
#include "streaming/rows.h"

namespace treadle::core::calibration {
namespace {

// Batches are cut to about this many input bytes, since every activation of a call is held at once.
constexpr size_t kBatchBytes = size_t{1} << 13;

Tensor rows_of(const Tensor& array, int64_t first, int64_t count) {
  Shape shape = array.shape;
  shape[0] = count;
  return Tensor::copy_of({array.dtype, shape, array.as<char>() + first * (array.bytes() / array.shape[0])});
}

Tensor with_dtype(const Tensor& array, const Value& input, const std::string& name) {
  const bool is_same_kind = is_float(array.dtype) == is_float(input.dtype());
  require(is_same_kind, "the input '{}' is {}, but the array is {}", name, input.type, array);
  Tensor converted = array.converted(input.dtype());
  require(is_float(array.dtype) || converted.ints() == array.ints(),
          "the input '{}' is {}, which cannot hold the array's values", name, input.type);
  return converted;
}

// The rows of each call; 0 if the arrays must stay whole.
int64_t batch_of(const Model& model, const Sample& arrays) {
  const auto is_stacked = [&](const Tensor& array) { return array.rank() > 0 && array.shape[0] == arrays[0].shape[0]; };
  if (!std::ranges::all_of(arrays, is_stacked) || !model.graph->param(0)->type.has_rank()) return 0;
  const Dims& dims = model.graph->param(0)->dims();
  const int64_t rows = arrays[0].shape[0];
  if (dims.empty() || rows <= 1) return 0;
  if (dims[0].is_constant()) return dims[0].value() > 0 && rows % dims[0].value() == 0 ? dims[0].value() : 0;
  if (streaming::find_row_axes(*model.graph).inputs != std::vector<int>(arrays.size(), 0)) return 0;
  return std::max<int64_t>(static_cast<int64_t>(kBatchBytes / (arrays[0].bytes() / rows + 1)), 1);
}

}  // namespace

Source named_source(std::string name, std::function<std::vector<Sample>()> read) {
  return [name = std::move(name), read = std::move(read)](const Visit& visit) {
    try {
      for (const Sample& sample : read()) visit(sample);
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(name)) throw;
      fail("{}: {}", name, error.what());
    }
  };
}

Samples::Samples(std::vector<Source> sources) : sources_(std::move(sources)) {
  for_each([&](const Sample&) { ++count_; });
  require(count_ > 0, "there are no samples to calibrate on");
}

void Samples::for_each(const Visit& visit) const {
  for (const Source& source : sources_) source(visit);
}

std::vector<Sample> Samples::some(int64_t most) const {
  std::vector<Sample> chosen;
  int64_t index = 0;
  for_each([&](const Sample& sample) {
    if (index++ * most >= std::ssize(chosen) * count_) chosen.push_back(sample);
  });
  return chosen;
}

std::vector<Sample> as_samples(const Model& model, const std::map<std::string, Tensor>& arrays) {
  Sample whole(model.input_names.size());
  for (const auto& [name, array] : arrays) {
    const int input = arrays.size() == 1 && whole.size() == 1 ? 0 : find_port(model.input_names, name);
    if (input >= 0) whole[input] = with_dtype(array, *model.graph->param(input), model.input_names[input]);
  }
  bool are_stacks = true;
  for (size_t i = 0; i < whole.size(); ++i) {
    require(static_cast<bool>(whole[i]), "there is no array for the input '{}'; the inputs are: {}",
            model.input_names[i], joined(model.input_names));
    const Type& type = model.graph->param(i)->type;
    are_stacks &= type.has_rank() && whole[i].rank() == type.rank() + 1 && whole[i].shape[0] == whole[0].shape[0];
    if (!type.has_rank() || whole[i].rank() != type.rank() - 1) continue;
    Shape batched{1};
    for (const int64_t size : whole[i].shape) batched.push_back(size);
    whole[i] = whole[i].reshaped(batched);
  }
  const int64_t batch = whole.empty() ? 0 : are_stacks ? 1 : batch_of(model, whole);
  if (batch == 0) return {whole};
  std::vector<Sample> samples;
  for (int64_t first = 0, rows = whole[0].shape[0]; first < rows; first += batch) {
    Sample& sample = samples.emplace_back();
    for (const Tensor& array : whole) {
      const Tensor part = rows_of(array, first, std::min(batch, rows - first));
      sample.push_back(are_stacks ? part.reshaped(Shape(std::span(part.shape.begin() + 1, part.shape.end()))) : part);
    }
  }
  return samples;
}

Runner::Runner(Model model, int threads)
    : engine_(std::move(model), cpu::make_backend({.threads = threads})), context_(engine_) {}

std::span<const View> Runner::run(const Sample& sample) {
  return context_.run(std::vector<View>(sample.begin(), sample.end()));
}

}  // namespace treadle::core::calibration
