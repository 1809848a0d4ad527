#include "request.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace treadle::triton {
namespace {

// How one travels, since Triton has none.
const Shape kScalar{1};

Place place_of(api::Memory memory, int64_t device) {
  require(memory != api::Memory::gpu || device == 0, "expected memory on the host or on GPU 0, found it on GPU {}",
          device);
  return memory == api::Memory::gpu ? Place::gpu : Place::host;
}

}  // namespace

uint64_t now() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

Request::~Request() {
  attempt([] { throw std::logic_error("the back end stopped before it answered the request"); });
  log_if_failed(TRITONBACKEND_RequestRelease(request_, api::kReleaseAll));
}

void Request::open(uint64_t max_bytes) {
  compute_start_ = now();
  bool is_cancelled = false;
  check(TRITONBACKEND_RequestIsCancelled(request_, &is_cancelled));
  if (is_cancelled) throw Cancelled();
  uint32_t count = 0;
  check(TRITONBACKEND_RequestInputCount(request_, &count));
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < count; ++i) {
    Input& in = inputs_.emplace_back();
    check(TRITONBACKEND_RequestInputByIndex(request_, i, &in.handle));
    check(
        TRITONBACKEND_InputProperties(in.handle, &in.name, &in.type, &in.shape, &in.rank, &in.bytes, &in.buffer_count));
    bytes += in.bytes;
  }
  require(bytes <= max_bytes,
          "expected at most {} bytes of inputs, found {}; the parameter max_request_bytes sets that", max_bytes, bytes);
}

const Request::Input* Request::find(std::string_view name) const {
  auto found = std::ranges::find(inputs_, name, &Input::name);
  if (found == inputs_.end())
    found = std::ranges::find_if(inputs_, [&](const Input& input) { return find_port({input.name}, name) == 0; });
  return found == inputs_.end() ? nullptr : &*found;
}

// A large body arrives in pieces, which are joined.
Request::Buffer Request::data_of(const Input& input) {
  const auto joined = input.buffer_count > 1 ? std::make_shared<std::string>() : nullptr;
  if (joined) joined->reserve(input.bytes);
  for (uint32_t i = 0; i < input.buffer_count; ++i) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    api::Memory memory = api::Memory::cpu;
    int64_t device = 0;
    check(TRITONBACKEND_InputBuffer(input.handle, i, &data, &bytes, &memory, &device));
    if (!joined) return {const_cast<void*>(data), place_of(memory, device)};
    require(memory != api::Memory::gpu, "the input '{}' lies on the GPU in several pieces", input.name);
    joined->append(static_cast<const char*>(data), bytes);
  }
  return {joined ? joined->data() : nullptr, Place::host, joined};
}

std::vector<Tensor> Request::tensors(const Engine& engine, bool may_lack) const {
  std::vector<Tensor> tensors;
  for (const auto& [name, type] : engine.inputs()) {
    Tensor& tensor = tensors.emplace_back();
    const Input* input = find(name);
    require(input || may_lack, "the input '{}', {}, is missing", name, type);
    if (!input) continue;
    const std::string_view given = TRITONSERVER_DataTypeString(input->type);
    require(given == type_name(type.dtype), "the input '{}' has the wrong element type: expected {}, found {}", name,
            type_name(type.dtype), given);
    Shape shape(input->shape, input->shape + input->rank);
    if (shape == kScalar && type.shape && type.shape->empty()) shape.clear();
    const size_t bytes = checked_bytes(type.dtype, shape);
    require(input->bytes == bytes, "the input '{}' needs {} bytes for its shape, but has {}", name, bytes,
            input->bytes);
    Buffer buffer = data_of(*input);
    tensor = Tensor::borrow(type.dtype, std::move(shape), buffer.data, buffer.place, std::move(buffer.owner));
    if (type.dtype == DType::boolean && tensor.place() == Place::host)
      require(
          std::ranges::all_of(std::span(static_cast<uint8_t*>(tensor.data()), bytes), [](uint8_t x) { return x <= 1; }),
          "the input '{}' holds bools, but has a byte that is neither 0 nor 1", name);
  }
  return tensors;
}

// Each element follows its length, which takes four bytes.
std::vector<std::string> Request::strings(std::string_view name) const {
  const Input& input = *find(name);
  const Buffer buffer = data_of(input);
  require(input.type == api::DataType::bytes && buffer.place == Place::host, "the input '{}' must be BYTES on the host",
          name);
  std::vector<std::string> strings;
  for (std::string_view rest(static_cast<const char*>(buffer.data), input.bytes); !rest.empty();) {
    uint32_t length = 0;
    std::memcpy(&length, rest.data(), std::min(sizeof length, rest.size()));
    require(sizeof length + length <= rest.size(), "element {} of the input '{}' is cut off", strings.size(), name);
    strings.emplace_back(rest.substr(sizeof length, length));
    rest.remove_prefix(sizeof length + length);
  }
  return strings;
}

std::string Request::sequence_id() const {
  uint64_t number = 0;
  api::Error* error = TRITONBACKEND_RequestCorrelationId(request_, &number);
  if (!error) return std::to_string(number);
  TRITONSERVER_ErrorDelete(error);
  const char* text = nullptr;
  check(TRITONBACKEND_RequestCorrelationIdString(request_, &text));
  return fmt::format("'{}'", text);
}

uint32_t Request::sequence_flags() const {
  uint32_t flags = 0;
  check(TRITONBACKEND_RequestFlags(request_, &flags));
  return flags;
}

Request::Buffer Request::add_output(const char* name, api::DataType type, const Shape& shape, size_t bytes,
                                    Place preferred) {
  if (!response_) check(TRITONBACKEND_ResponseNew(&response_, request_));
  api::Output* output = nullptr;
  check(TRITONBACKEND_ResponseOutput(response_, &output, name, type, shape.data(), shape.size()));
  void* data = nullptr;
  api::Memory memory = preferred == Place::gpu ? api::Memory::gpu : api::Memory::cpu;
  int64_t device = 0;
  check(TRITONBACKEND_OutputBuffer(output, &data, bytes, &memory, &device));
  return {data, place_of(memory, device)};
}

std::vector<const char*> Request::wanted_outputs(const Engine& engine) const {
  const std::vector<std::string> names = names_of(engine.outputs());
  std::vector<const char*> wanted(names.size());
  uint32_t count = 0;
  check(TRITONBACKEND_RequestOutputCount(request_, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(request_, i, &name));
    // A request that names no output asks for all of the config's.
    const int index = find_port(names, name);
    require(index >= 0 || count > 1, "the output '{}' answers only the input '{}'", name, kEncodedImages);
    if (index >= 0) wanted[index] = name;
  }
  return wanted;
}

Tensor Request::add_output(const char* name, DType dtype, const Shape& shape, Place preferred) {
  const Buffer room = add_output(name, api::TRITONSERVER_StringToDataType(type_name(dtype)),
                                 shape.empty() ? kScalar : shape, checked_bytes(dtype, shape), preferred);
  return Tensor::borrow(dtype, shape, room.data, room.place);
}

void Request::reply(const Engine& engine, std::span<const Tensor> outputs) {
  compute_end_ = now();
  const std::vector<const char*> names = wanted_outputs(engine);
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i]) continue;
    const Tensor& result = outputs[i];
    const Tensor room = add_output(names[i], result.dtype(), result.shape(), result.place());
    if (result.bytes() == 0) continue;
    if (room.place() == Place::host && result.place() == Place::host)
      std::memcpy(room.data(), result.data(), result.bytes());
    else
      engine.copy(room, result);
  }
  send(nullptr);
}

bool Request::reply_in_place(const Engine& engine, const std::vector<Shape>& shapes,
                             const std::function<void(std::span<const Tensor>)>& compute) {
  const std::vector<const char*> names = wanted_outputs(engine);
  if (std::ranges::count(names, nullptr) > 0) return false;
  std::vector<Tensor> rooms;
  for (size_t i = 0; i < names.size(); ++i)
    rooms.push_back(add_output(names[i], engine.outputs()[i].type.dtype, shapes[i], Place::gpu));
  compute(rooms);
  compute_end_ = now();
  send(nullptr);
  return true;
}

void Request::reply(const char* name, const std::vector<std::string>& strings) {
  compute_end_ = now();
  std::string bytes;
  for (const std::string& text : strings) {
    const auto length = static_cast<uint32_t>(text.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(text);
  }
  const Buffer room = add_output(name, api::DataType::bytes, {std::ssize(strings)}, bytes.size(), Place::host);
  require(room.place == Place::host, "the output '{}' is text, and cannot go to the GPU", name);
  if (!bytes.empty()) std::memcpy(room.data, bytes.data(), bytes.size());
  send(nullptr);
}

void Request::send(api::Error* error) noexcept {
  is_answered_ = true;
  if (!response_) log_if_failed(TRITONBACKEND_ResponseNew(&response_, request_));
  log_if_failed(TRITONBACKEND_ModelInstanceReportStatistics(instance_, request_, error == nullptr, start_,
                                                            compute_start_, compute_end_, now()));
  if (response_) log_if_failed(TRITONBACKEND_ResponseSend(response_, api::kFinalResponse, error));
  if (error) TRITONSERVER_ErrorDelete(error);
}

}  // namespace treadle::triton
