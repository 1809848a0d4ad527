// A state file is little-endian int64 numbers, and runs of bytes that each follow their length:
//   magic, format, fingerprint, note, streams..., checksum
//   a stream: whether it has an id, the id, position, count of tensors, and for each its dtype, rank, sizes and bytes
#include "streaming/state_file.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace treadle::core::streaming {
namespace {

constexpr std::string_view kMagic = "TRDLSTAT";
constexpr int64_t kFormat = 1;

class Writer {
 public:
  explicit Writer(const std::string& path) : file_(path) {
    XXH3_64bits_reset(hash_.get());
    write(kMagic);
  }

  void number(int64_t value) { write({reinterpret_cast<const char*>(&value), sizeof(value)}); }
  void bytes(std::string_view run) {
    number(std::ssize(run));
    write(run);
  }
  void commit() {
    number(static_cast<int64_t>(XXH3_64bits_digest(hash_.get())));
    file_.commit();
  }

 private:
  void write(std::string_view run) {
    XXH3_64bits_update(hash_.get(), run.data(), run.size());
    file_.write(run);
  }

  AtomicFile file_;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_{XXH3_createState(), XXH3_freeState};
};

struct Reader {
  std::string_view take(size_t count) {
    require(count <= rest.size(), "the state file ends too early");
    const std::string_view run = rest.substr(0, count);
    rest.remove_prefix(count);
    return run;
  }
  int64_t number() {
    int64_t value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }
  std::string_view bytes() { return take(number()); }
  Tensor tensor() {
    const DType dtype = dtype_from_number(number());
    Shape shape;
    const int64_t rank = number();
    require(rank >= 0 && rank <= kMaxRank, "the state file holds a tensor of rank {}", rank);
    while (shape.rank() < rank) shape.push_back(number());
    const std::string_view data = bytes();
    return Tensor::from_bytes(dtype, shape, data.data(), data.size());
  }

  std::string_view rest;
};

std::string unnamed(const Type& type) {
  std::string text = fmt::format("{}", type.dtype);
  for (const Dim& dim : type.shape.value_or(Dims())) text += dim.is_constant() ? fmt::format(" {}", dim) : " ?";
  return text;
}

// Layers and activations. Arithmetic on constants is left out, since the passes fold it or not by their values.
std::string layer_of(const Node& node) {
  if (node.op().has(kElementwise)) {
    const bool is_activation = node.inputs().size() == 1 && !node.is_any({op::Cast, op::Linear, op::Neg});
    return is_activation ? std::string(node.op().name) : "";
  }
  const Value* weights = node.input(1);
  if (!weights || !weights->constant() || weights->rank() < 2 || !is_float(weights->dtype())) return "";
  return fmt::format("{} {}", node.op().name, unnamed(weights->type));
}

}  // namespace

uint64_t fingerprint(const Model& model, const Split& split, const Model& step) {
  std::vector<std::string> parts;
  for_each_node(*model.graph, [&](const Node& node) { parts.push_back(layer_of(node)); });
  std::erase(parts, "");
  std::ranges::sort(parts);
  for (const Value* input : model.graph->params()) parts.push_back(unnamed(input->type));
  for (const Value* output : model.graph->results()) parts.push_back(unnamed(output->type));
  for (const StateInfo& state : split.states) parts.push_back(state.op + unnamed(step.graph->param(state.input)->type));
  for (const Stage& stage : split.schedule.stages) {
    const auto [extent, stride, before, after] = stage.reach;
    parts.push_back(fmt::format("{} {} {} {}", extent, stride, before, after));
  }
  const std::string text = joined(parts);
  return XXH3_64bits(text.data(), text.size());
}

void write_state_file(const std::string& path, uint64_t fingerprint, std::string_view note,
                      const std::vector<StreamId>& ids, const std::function<SavedState(StreamId)>& state_of) {
  Writer writer(path);
  writer.number(kFormat);
  writer.number(static_cast<int64_t>(fingerprint));
  writer.bytes(note);
  for (const StreamId id : ids) {
    const SavedState state = state_of(id);
    for (const int64_t number : {int64_t{id.has_value()}, id.value_or(0), state.position, std::ssize(state.tensors)})
      writer.number(number);
    for (const Tensor& tensor : state.tensors) {
      writer.number(static_cast<int64_t>(tensor.dtype));
      writer.number(tensor.rank());
      for (const int64_t size : tensor.shape) writer.number(size);
      writer.bytes({tensor.as<char>(), tensor.bytes()});
    }
  }
  writer.commit();
}

StateFile::StateFile(const std::string& path, uint64_t fingerprint) : file_(MappedFile::open(path)) {
  const std::string_view all = file_->bytes();
  require(all.starts_with(kMagic), "{} is not a file of streams' states", path);
  const std::string_view checked = all.substr(0, all.size() - sizeof(int64_t));
  require(
      XXH3_64bits(checked.data(), checked.size()) == static_cast<uint64_t>(Reader{all.substr(checked.size())}.number()),
      "{} is damaged or cut short: its checksum is wrong", path);
  Reader reader{checked};
  reader.take(kMagic.size());
  const int64_t format = reader.number();
  require(format == kFormat, "{} has format {}, but this version reads format {}", path, format, kFormat);
  require(static_cast<uint64_t>(reader.number()) == fingerprint,
          "{} holds the states of a different model: its layers, ports or states are not this one's", path);
  note_ = reader.bytes();
  records_ = reader.rest;
}

void StateFile::for_each(const std::function<void(StreamId, const SavedState&)>& visit) const {
  for (Reader reader{records_}; !reader.rest.empty();) {
    const bool has_id = reader.number() != 0;
    const int64_t id = reader.number();
    SavedState state{reader.number()};
    for (int64_t count = reader.number(); count > 0; --count) state.tensors.push_back(reader.tensor());
    visit(has_id ? StreamId(id) : std::nullopt, state);
  }
}

}  // namespace treadle::core::streaming
