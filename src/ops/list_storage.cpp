#include "ops/list_storage.h"

#include <algorithm>

namespace treadle::core {
namespace {

// The first spare slot holds their number as its shape. Having no data and a rank of 1, it is like no element.
int64_t spare_slots(const List& list) {
  return !list.empty() && !list[0] && list[0].rank() == 1 ? list[0].shape[0] : 0;
}

void set_spare_slots(List& list, int64_t count) {
  if (count > 0) list[0] = Tensor(View{.shape = {count}}, nullptr);
}

void check_length(int64_t length) {
  require(length >= 0 && length <= kMaxListLength, "a list cannot have {} elements; the limit is {}", length,
          kMaxListLength);
}

}  // namespace

std::span<const Tensor> elements_of(const List& list) { return std::span(list).subspan(spare_slots(list)); }
std::span<Tensor> elements_of(List& list) { return std::span(list).subspan(spare_slots(list)); }

void resize_list(List& list, int64_t length) {
  check_length(length);
  list.resize(spare_slots(list) + length);
}

void insert_element(List& list, int64_t place, Tensor element) {
  int64_t spare = spare_slots(list);
  const int64_t length = std::ssize(list) - spare;
  check_length(length + 1);
  if (place >= length / 2) {
    list.insert(list.begin() + spare + place, std::move(element));
    return;
  }
  if (spare == 0) {
    spare = length;
    list.insert(list.begin(), spare, Tensor());
  }
  const auto first = list.begin() + spare;
  *std::move(first, first + place, first - 1) = std::move(element);
  set_spare_slots(list, spare - 1);
}

void erase_element(List& list, int64_t place) {
  const int64_t spare = spare_slots(list);
  const int64_t length = std::ssize(list) - spare;
  const auto first = list.begin() + spare;
  if (place >= length / 2) {
    list.erase(first + place);
    return;
  }
  std::move_backward(first, first + place, first + place + 1);
  *first = Tensor();
  // A queue would otherwise grow for ever.
  if (spare > 2 * length)
    list.erase(list.begin(), first + 1);
  else
    set_spare_slots(list, spare + 1);
}

}  // namespace treadle::core
