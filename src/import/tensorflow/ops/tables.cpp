// Lookups in a static table of integers.

#include <algorithm>
#include <bit>
#include <numeric>

#include "import/tensorflow/converter.h"
#include "import/tensorflow/rewrites.h"

namespace treadle::core::tensorflow {
namespace {

// A binary search for the last key that is no greater than the query, with its steps written out.
Value* look_up(Call& c) {
  Builder& b = c.b;
  require(is_integer(c.in(0)->dtype()), "the keys must be integers, not {}", c.in(0)->dtype());
  const Ints keys = c.constant(0).ints();
  Value *queries = c.in(2), *fallback = c.in(3);
  if (keys.empty()) return expand(b, fallback, shape_of(b, queries));
  Ints order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t i, int64_t j) { return keys[i] < keys[j]; });
  order.resize(std::bit_ceil(order.size()), order.back());
  Value *sorted = gather(b, c.in(0), b.ints(order), 0), *values = gather(b, c.in(1), b.ints(order), 0);

  Value* place = b.integer(0);
  for (int64_t step = std::ssize(order) / 2; step > 0; step /= 2) {
    Value* further = add(b, place, b.integer(step));
    place = where(b, b.op("LessOrEqual", {gather(b, sorted, further, 0), queries}), further, place);
  }
  return where(b, b.op("Equal", {gather(b, sorted, place, 0), queries}), gather(b, values, place, 0), fallback);
}

const ConverterRegistration kConverters{{kStaticLookup, look_up}};

}  // namespace
}  // namespace treadle::core::tensorflow
