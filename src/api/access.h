#pragma once

#include "import/import.h"
#include "runtime/engine.h"
#include "treadle/engine.h"

TREADLE_FORMATTABLE(treadle::Type);

// Between the public types and the core's, which have the same names.
namespace treadle::api {

using core::fail;
using core::require;

class Compiled;

// The friend of every public class.
struct Access {
  static core::PlacedView view(const Tensor& tensor) {
    return {{tensor.dtype_, core::Shape(tensor.shape_), tensor.data_}, tensor.place_ == Place::gpu};
  }
  // Makes `tensor` a view. Once its shape has had this rank, that allocates nothing.
  static void point(Tensor& tensor, const core::PlacedView& view, const void* holder = nullptr);
  static const void* holder(const Tensor& tensor) { return tensor.owner_.get(); }

  static core::Dim dim(const Size& size);
  static Size size(const core::Dim& dim);

  static Engine engine(std::shared_ptr<Compiled> compiled, std::map<std::string, std::string> settings);
  static const std::shared_ptr<Compiled>& compiled(const Engine& engine);
  static const std::map<std::string, std::string>& settings(const Engine& engine);
  static Context context(std::shared_ptr<Compiled> compiled);
  static Stream stream(const std::shared_ptr<Compiled>& compiled, const std::map<std::string, std::string>& ties);

  // Defined with Network.
  struct Graphs;
};

// These two share the data.
Tensor to_public(const core::Tensor& tensor);
core::View host_view(const Tensor& tensor);  // throws if it is on a GPU

Type to_public(const core::Type& type);
std::vector<Port> to_ports(const std::vector<std::string>& names, const core::Values& values);
// Tensors among them are left out.
Attributes to_public(const core::Attrs& attrs);
core::Attrs to_core(const Attributes& attributes);
core::ImportOptions to_core(const Cut& cut);

// Gives sizes of equal names one symbol.
class NamedSizes {
 public:
  void note(const core::Type& type);
  // Each size must be a number or a name. `input` is for messages.
  core::Dims dims(const Sizes& sizes, const std::string& input);

 private:
  std::map<std::string, core::Dim> symbols_;
};

// The index of a port; throws with the list of them.
size_t port_index(const std::vector<std::string>& names, const std::string& name, std::string_view kind);

// Compiles an optimised model.
Engine make_engine(core::Model model, const Options& options);
// The same, with errors that name the model's file.
Engine make_engine(const std::string& path, core::Model model, const Options& options);

}  // namespace treadle::api
