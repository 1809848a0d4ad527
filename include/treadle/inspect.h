#pragma once

#include "treadle/model.h"
#include "treadle/vision.h"

// What a model and an engine are made of.
namespace treadle {

struct Description {
  Precision precision = Precision::fp32;
  std::vector<std::string> keep_fp32;
  std::map<std::string, int> ops;        // how many nodes of each
  std::vector<std::string> unsupported;  // the nodes that Model::read_partly could not convert
  std::vector<std::string> remarks;      // what the passes recognised, and why they left a loop as it was
  std::vector<std::string> warnings;     // of sizes that an export has fixed, though the network would take any
  Settings settings;                     // for images, without the contents of their files
  std::vector<std::string> batching;     // what run_many joins; then each node from which it goes row by row, and why
};
Description describe(const Model& model);

// What the source says about itself, such as ONNX's metadata. An engine file keeps it.
const std::map<std::string, std::string>& metadata_of(const Engine& engine);
// Those that it was built or loaded with.
const Options& options_of(const Engine& engine);

// The dynamic dimension that the first recurrence steps along or, failing that, the first one-dimensional convolution.
std::optional<Size> time_size(const Model& model);

// By input and by output, the axis of a dynamic dimension along which no element sees another. Calls that differ in
// that size alone can be joined into one. Empty unless the graph proves it.
struct RowAxes {
  std::vector<int> inputs, outputs;
};
RowAxes row_axes(const Engine& engine);

// A node that is left after fusion.
struct Layer {
  std::string op;
  std::vector<std::string> sources;  // the names of the source nodes that it stands for
};
std::vector<Layer> layers_of(const Engine& engine);
// A count by op of the nodes that have no kernel on the engine's device, and run their reference kernel on the host.
std::map<std::string, int> host_ops(const Engine& engine);

// A page that draws graphs. Either of the source and the engine may be null.
struct HtmlPage {
  std::string title;
  std::vector<std::string> notes;
  const Model* source = nullptr;
  const Engine* engine = nullptr;
  std::vector<KernelTime> times;  // from a Context of that engine; they colour its kernels
};
// As one file that needs no other.
void write_html(const HtmlPage& page, const std::string& path);

}  // namespace treadle
