#pragma once

#include <functional>

#include "treadle/type.h"

struct CUstream_st;

namespace treadle {

// An op of the user's own. Its results must follow from its inputs and attributes alone, since a node of it may be
// folded or merged with an equal one. Its functions may be called from several threads at once.
struct CustomOp {
  struct Call {
    std::span<const Tensor> inputs;
    std::span<const Tensor> outputs;  // allocated, to be filled
    const Attributes& attributes;
  };

  // As a model file has it: TensorFlow's op, UFF's operation, or ONNX's op type after its domain ("com.acme.Warp").
  std::string name;
  // Every attribute that it reads, with its default.
  Attributes attributes;
  // The types of the outputs, in sizes computed from those of the inputs. Throw to refuse the inputs.
  std::function<std::vector<Type>(const std::vector<Type>& inputs, const Attributes&)> output_types;
  std::function<void(const Call&)> cpu;
  // Queues its work on the stream, with all tensors on the GPU. Without it, a GPU engine runs `cpu` between copies.
  std::function<void(const Call&, CUstream_st*)> cuda;
};

// For the whole process and for good; it takes the place of a model format's op of that name. Throws on a second op
// with the same name.
void register_op(CustomOp op);

// Loads a shared library, once, and calls its treadle_plugin().
void load_plugin(const std::string& path);

}  // namespace treadle

// What a plugin defines, to register its ops and parsers.
extern "C" __attribute__((visibility("default"))) void treadle_plugin();
