// From trtexec's flags to the inputs of a call.
#include "cli/bench_inputs.h"
#include "cli/exec/profiles.h"
#include "cli/exec/report.h"
#include "cli/exec/steps.h"

namespace treadle::cli {
namespace {

Shape default_shape(const ExecFlags& flags, const std::string& name, const Type& type) {
  require(type.shape.has_value(), "the model does not give the rank of '{0}'; add --shapes={0}:SIZES", name);
  Shape shape;
  bool is_fixed = true;
  for (const Size& size : *type.shape) {
    shape.push_back(size.value().value_or(shape.empty() ? static_cast<int64_t>(flags.number("batch", 1)) : 1));
    is_fixed &= size.value().has_value();
  }
  if (!is_fixed && !flags.has("batch"))
    log_line('W', fmt::format("Dynamic dimensions required for input: {}, but no shapes were provided. Automatically "
                              "overriding shape to: {}",
                              name, dimensions_of(shape)));
  return shape;
}

Tensor read_raw(const std::string& path, const std::string& name, DType dtype, const Shape& shape) {
  if (path.ends_with(".npy")) return read_npy(path);
  const FileContents file = read_file(path);
  const size_t size = checked_bytes(dtype, shape);
  require(file.bytes.size() == size, "{}: expected {} bytes for the input '{}', {}, found {}", path, size, name,
          Type{dtype, Sizes(shape.begin(), shape.end())}, file.bytes.size());
  return Tensor::borrow(dtype, shape, const_cast<char*>(file.bytes.data())).copy();
}

}  // namespace

std::vector<Tensor> make_inputs(const ExecFlags& flags, const Engine& engine) {
  const Pairs shapes = flags.pairs("shapes"), files = flags.pairs("loadInputs");
  ExecFlags::check_names(shapes, engine.inputs());
  ExecFlags::check_names(files, engine.inputs());
  const Profiles profiles = profiles_of(flags, engine.inputs(), stored_profiles(engine));
  const auto used = static_cast<size_t>(flags.number("useProfile", 0));
  require(used < profiles.size(), "--useProfile: expected a number below {}, found {}", profiles.size(), used);

  std::vector<Tensor> inputs;
  std::mt19937_64 random(1);
  for (const auto& [name, type] : engine.inputs()) {
    const std::optional<std::string> sizes = ExecFlags::lookup(shapes, name), file = ExecFlags::lookup(files, name);
    const Shape shape = sizes                           ? parse_shape(name, *sizes)
                        : profiles[used].contains(name) ? profiles[used].at(name).at("opt")
                                                        : default_shape(flags, name, type);
    inputs.push_back(file ? read_raw(*file, name, type.dtype, shape) : random_tensor(type.dtype, shape, random));
    log_line('I', fmt::format("Input binding for {} with dimensions {} is created.", name,
                              dimensions_of(inputs.back().shape())));
  }
  return inputs;
}

}  // namespace treadle::cli
