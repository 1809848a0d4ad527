#pragma once

#include "api/access.h"
#include "ir/builder.h"
#include "treadle/network.h"

namespace treadle {

struct Network::State {
  core::Model model;
  api::NamedSizes sizes;
  int64_t layers = 0;  // so far; it numbers their names
  // Inputs that were bound, to which handles may still point.
  std::vector<std::unique_ptr<core::Value>> retired;
  // The callbacks that are running, innermost last.
  std::vector<std::shared_ptr<api::Scope>> callbacks;
};

// What a Value belongs to: a network, or one call of a callback, whose nodes may be thrown away after it.
struct api::Scope {
  std::shared_ptr<void> network;
  core::Builder* builder = nullptr;  // of a callback
  bool is_closed = false;
};

struct api::Access::Graphs {
  using State = Network::State;

  static Network network(core::Model model);
  static core::Model& model(const Network& network) { return network.state_->model; }
  // The network of the first operand that has one.
  static Network network_of(const Values& operands);

  // Null for a literal. Throws if it is of another network, or of a callback that has returned.
  static core::Value* unwrap(const Network& network, const Value& value);
  // Makes a literal a constant, a number taking the dtype of `like` if there is one.
  static core::Value* operand(const Network& network, core::Builder& b, const Value& value,
                              const core::Value* like = nullptr);
  static Value wrap(const Network& network, core::Value* value);
  static Values wrap(const Network& network, const core::Values& values);

  // Calls `make` with the builder that nodes on these operands belong in, named after `layer`.
  static Values add(const Network& network, std::string_view layer, const Values& operands,
                    const std::function<core::Values(core::Builder&, const core::Values&)>& make);
  // While `callback` runs, nodes are added through `builder`.
  static void within(const Network& network, core::Builder& builder, const std::function<void()>& callback);
};

namespace api {
using Graphs = Access::Graphs;

// A copy, optimised.
core::Model optimized(const Network& network);
}  // namespace api

}  // namespace treadle
