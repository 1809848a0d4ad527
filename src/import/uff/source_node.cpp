#include "import/uff/source_node.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace treadle::core::uff {

Value* SourceNode::input(size_t index) const {
  require(index < inputs_.size(), "it needs {} inputs, but has {}", index + 1, inputs_.size());
  return inputs_[index];
}

Ints SourceNode::constant_input(size_t index) const {
  const Tensor* value = input(index)->constant();
  require(value != nullptr, "input {} must be a constant", index);
  return value->ints();
}

const format::Data* SourceNode::find(const std::string& key) const {
  for (const format::Field& field : node_.fields()) {
    if (field.key() != key) continue;
    if (!field.value().has_ref()) return &field.value();
    const auto found = references_.find(field.value().ref());
    require(found != references_.end(), "'{}' refers to '{}', which the file does not hold", key, field.value().ref());
    return found->second;
  }
  return nullptr;
}

const format::Data& SourceNode::field(const std::string& key, bool (format::Data::*is_set)() const) const {
  const format::Data* data = find(key);
  require(data != nullptr && (data->*is_set)(), "the field '{}' is missing, or of the wrong kind", key);
  return *data;
}

const std::string& SourceNode::text(const std::string& key) const { return field(key, &format::Data::has_s).s(); }
const std::string& SourceNode::blob(const std::string& key) const { return field(key, &format::Data::has_blob).blob(); }
double SourceNode::real(const std::string& key) const { return field(key, &format::Data::has_d).d(); }
int64_t SourceNode::integer(const std::string& key) const { return field(key, &format::Data::has_i).i(); }

Ints SourceNode::ints(const std::string& key) const {
  if (!has(key)) return {};
  const auto& values = field(key, &format::Data::has_i_list).i_list().values();
  return {values.begin(), values.end()};
}

Floats SourceNode::reals(const std::string& key) const {
  const auto& values = field(key, &format::Data::has_d_list).d_list().values();
  return {values.begin(), values.end()};
}

std::optional<Floats> SourceNode::numbers(const std::string& key) const {
  const format::Data* data = find(key);
  if (data == nullptr) return std::nullopt;
  if (data->has_d_list()) return reals(key);
  if (data->has_i_list()) return Floats(data->i_list().values().begin(), data->i_list().values().end());
  if (data->has_b()) return Floats{data->b() ? 1.0 : 0.0};
  return Floats{data->has_i() ? static_cast<double>(data->i()) : real(key)};
}

DType SourceNode::dtype() const {
  constexpr std::pair<int, DType> kTypes[] = {{0x10008, DType::i8},  {0x10010, DType::i16}, {0x10020, DType::i32},
                                              {0x10040, DType::i64}, {0x20010, DType::f16}, {0x20020, DType::f32}};
  const int code = field("dtype", &format::Data::has_dtype).dtype();
  for (const auto& [known, dtype] : kTypes) {
    if (known == code) return dtype;
  }
  fail("the data type {:#x} is unknown", code);
}

Ints SourceNode::layout(size_t index) const {
  // Goes on counting up from the place before it, for as many axes as the rank leaves over.
  constexpr int64_t kAndSoOn = std::numeric_limits<int32_t>::max();
  const auto& layouts = field("inputs_orders", &format::Data::has_dim_orders_list).dim_orders_list().values();
  require(static_cast<int>(index) < layouts.size(), "the layout of input {} is missing", index);
  const int rank = input(index)->rank();
  Ints places;
  for (const format::Orders::Entry& entry : layouts[static_cast<int>(index)].orders()) {
    if (entry.key() == rank || (entry.key() == -1 && places.empty()))
      places.assign(entry.value().values().begin(), entry.value().values().end());
  }
  if (auto run = std::find(places.begin(), places.end(), kAndSoOn);
      run != places.end() && run != places.begin() && run[-1] < kMaxRank) {
    Ints rest(std::max<int64_t>(rank + 1 - std::ssize(places), 0));
    std::iota(rest.begin(), rest.end(), run[-1] + 1);
    places.insert(places.erase(run), rest.begin(), rest.end());
  }
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  require(std::is_permutation(places.begin(), places.end(), axes.begin(), axes.end()),
          "input {} is {}, which does not fit its layout {}", index, input(index)->type, places);
  return places;
}

}  // namespace treadle::core::uff
