#pragma once

#include "common.h"

namespace treadle::triton {

// Nanoseconds, on the clock of Triton's statistics.
uint64_t now();

// One of Triton's requests, which is answered once: by reply(), or by an exception in attempt().
class Request {
 public:
  Request(api::Instance* instance, api::Request* request) : instance_(instance), request_(request), start_(now()) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  // Gives it back to Triton.
  ~Request();

  // Runs `action` unless the request has been answered. What it throws is the answer.
  template <class Action>
  void attempt(const Action& action) noexcept {
    try {
      if (!is_answered_) action();
    } catch (...) {
      send(current_error());
    }
  }
  bool is_answered() const { return is_answered_; }

  // Finds the inputs. Throws if they take more than `max_bytes`, or if the client has given up.
  void open(uint64_t max_bytes);
  bool has(std::string_view input) const { return find(input) != nullptr; }
  size_t input_count() const { return inputs_.size(); }
  // In the engine's order, and where Triton holds them. One that is not given is a default-constructed Tensor if
  // `may_lack`, and otherwise an error.
  std::vector<Tensor> tensors(const Engine& engine, bool may_lack = false) const;
  // The elements of an input of type BYTES.
  std::vector<std::string> strings(std::string_view input) const;

  // A number and a string of the same digits are different ids.
  std::string sequence_id() const;
  uint32_t sequence_flags() const;

  // With those of the engine's outputs that were asked for.
  void reply(const Engine& engine, std::span<const Tensor> outputs);
  // With what `compute` writes straight into the response's buffers, which get these shapes. False, with nothing done,
  // unless every output was asked for.
  bool reply_in_place(const Engine& engine, const std::vector<Shape>& shapes,
                      const std::function<void(std::span<const Tensor>)>& compute);
  // With one output of type BYTES.
  void reply(const char* name, const std::vector<std::string>& strings);

 private:
  struct Input {
    api::Input* handle;
    const char* name;
    api::DataType type;
    const int64_t* shape;
    uint32_t rank, buffer_count;
    uint64_t bytes;
  };
  struct Buffer {
    void* data;
    Place place;
    std::shared_ptr<const void> owner;
  };

  const Input* find(std::string_view name) const;
  static Buffer data_of(const Input& input);
  // The request's name for each of the engine's outputs; null for one that it does not want.
  std::vector<const char*> wanted_outputs(const Engine& engine) const;
  Tensor add_output(const char* name, DType dtype, const Shape& shape, Place preferred);
  Buffer add_output(const char* name, api::DataType type, const Shape& shape, size_t bytes, Place preferred);
  void send(api::Error* error) noexcept;

  api::Instance* instance_;
  api::Request* request_;
  api::Response* response_ = nullptr;
  std::vector<Input> inputs_;
  uint64_t start_, compute_start_ = 0, compute_end_ = 0;
  bool is_answered_ = false;
};

using Requests = std::vector<std::unique_ptr<Request>>;

}  // namespace treadle::triton
