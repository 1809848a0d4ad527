#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/backend.h"

namespace treadle {
struct KernelTime;
}

namespace treadle::core {

struct Program;

// A model lowered for one back end. Immutable: share it among threads, with a Context each.
class Engine {
 public:
  // A loop that reaches `max_loop_trips`, if that is not 0, is an error.
  Engine(Model model, std::unique_ptr<Backend> backend, int64_t max_loop_trips = 0);
  ~Engine();

  // As it was given, before lowering.
  const Model& model() const { return model_; }
  const Backend& backend() const { return *backend_; }
  Memory* memory() const { return backend_->memory(); }
  const Graph& lowered_graph() const { return *lowered_; }
  // A count by op of the nodes that have no kernel in the back end and run their reference kernel on the host.
  // Arithmetic on sizes and counters is left out.
  const std::map<std::string, int>& host_ops() const;

 private:
  friend class Context;
  Model model_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Graph> lowered_;
  std::unique_ptr<Program> program_;
};

// A tensor in the host's memory or in the back end's.
struct PlacedView : View {
  bool on_device = false;
};

// The memory and the stream for running an Engine, which must outlive it. One thread at a time.
class Context {
 public:
  explicit Context(const Engine& engine);
  ~Context();

  // Host inputs in the model's order, and host outputs that are valid until the next call.
  std::span<const View> run(std::span<const View> inputs);

  // The same in three parts, to time the middle one: the inputs go where the back end computes (host inputs must
  // outlive execute()), the outputs are completed there, and they are brought back.
  void set_inputs(std::span<const View> inputs);
  void execute();
  std::span<const View> outputs();

  // Inputs at either place. Those that are where the back end computes are read in place.
  void set_inputs(std::span<const PlacedView> inputs);
  // As execute(), without waiting for a device. The caller's `queue` is as in Stream::follow.
  void enqueue();
  void follow(void* queue);
  void precede(void* queue);
  void wait();
  // Where the run left it.
  PlacedView result(size_t index) const;
  // After what is queued. A copy to the host is complete on return.
  void copy(const PlacedView& to, const PlacedView& from);
  // Copies that wait for flush() or wait(), and then go together in no order. The memory on both sides must last until
  // the next wait(), which completes them. The second form is between the places given.
  void copy_later(const PlacedView& to, const PlacedView& from);
  void copy_later(const Transfer& transfer, bool to_device, bool from_device);
  void flush();
  // Where the back end computes.
  void zero(void* to, size_t bytes);
  // The next run may compute this result straight into `bytes` of memory where the back end computes, which nothing
  // else of that run touches. result() says whether it did.
  void offer(size_t result, void* data, size_t bytes);

  void cancel_when(std::function<bool()> should_stop);
  // As execute(), a kernel at a time. In order of first use. The id of each is its node.
  std::vector<KernelTime> profile();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace treadle::core
