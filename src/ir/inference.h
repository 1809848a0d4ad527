#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace treadle::core {

// A shape rule's view of one node. The same rule runs on symbolic types when a graph is built and on concrete ones
// at run time. A rule sets every output; if it cannot know a size it uses fresh(), and if it cannot know the rank
// it sets Type(dtype) alone. Given concrete shapes and constant size inputs, it must give concrete shapes (unless
// the op sizes itself). Errors are prefixed with the node's label and followed by its input types.
class Inference {
 public:
  Inference(const Node& node, std::vector<const Type*> inputs) : node_(node), inputs_(std::move(inputs)) {}

  const Node& node() const { return node_; }
  const Attrs& attrs() const { return node_.attrs; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has(int input) const { return input < input_count() && inputs_[input] != nullptr; }
  const Type& in(int input) const;  // throws if it is absent
  DType dtype(int input) const { return in(input).dtype; }
  bool ranks_known() const;  // of every tensor input

  // The sizes of an input that must have this rank; fresh symbols if its rank is unknown.
  Dims dims(int input, int rank);
  // The elements of an integer input, if they are constants; or if they are at least expressions.
  std::optional<Ints> ints(int input) const;
  const std::optional<Dims>& contents(int input) const { return in(input).contents; }
  // For an integer vector input (a shape, say): its contents, or else a fresh symbol per element, or else, if even
  // its length is unknown, nothing. Fresh symbols are never negative, so use it only for true sizes.
  std::optional<Dims> sizes(int input);

  // A size that will be known only at run time.
  static Dim fresh() { return Dim::symbol(); }

  // These throw now if the condition is false, and leave a check for bind time if it is unknown.
  template <class... Args>
  void require_equal(const Dim& a, const Dim& b, fmt::format_string<const Args&...> format, const Args&... args) {
    expect({SizeCheck::kEqual, a, b}, format, fmt::make_format_args(args...));
  }
  template <class... Args>
  void require_at_least(const Dim& a, const Dim& b, fmt::format_string<const Args&...> format, const Args&... args) {
    expect({SizeCheck::kAtLeast, a, b}, format, fmt::make_format_args(args...));
  }
  // Requires equal sizes and returns the simpler. `what` is plural: "the batch sizes".
  Dim unify(const Dim& a, const Dim& b, std::string_view what);
  // NumPy's rule.
  Dims broadcast(const Dims& a, const Dims& b);
  void require_float(int input) const;
  void require_integer(int input) const;
  void require_same_dtype(int input, int other) const;  // passes if `other` is absent

  void set(int output, Type type);
  void set(Type type) { set(0, std::move(type)); }

  std::vector<Type>& outputs() { return outputs_; }
  std::vector<SizeCheck>& checks() { return checks_; }

 private:
  void expect(const SizeCheck& check, fmt::string_view format, fmt::format_args args);

  const Node& node_;
  std::vector<const Type*> inputs_;
  std::vector<Type> outputs_;
  std::vector<SizeCheck> checks_;
};

// Sets the node's outputs, their types and its checks from its inputs' types. Regions are inferred too.
void infer(Node& node);
// Every node in order, from the parameters' types. Symbols made for run-time sizes are new each time, so call this
// after rewriting and before relying on sizes downstream of the rewrite.
void infer(Graph& graph);
// The output types for other input types. Leaves the node alone, so it is not for ops with regions.
std::vector<Type> infer_outputs(const Node& node, std::vector<const Type*> inputs);

// The outputs of a node whose inputs are all constants, if it has a reference kernel and they fit the folding limit.
std::optional<std::vector<Tensor>> fold(const Node& node);

}  // namespace treadle::core
