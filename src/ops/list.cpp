// Lists: ONNX's sequences and optionals, and TensorFlow's TensorArray and TensorList. A negative index counts from
// the end. An element never written reads as zeros, shaped like a written one or else like `element_shape`.
#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/list_storage.h"

namespace treadle::core {
namespace {

Type list_of(Type element) {
  element = element.without_value();
  element.is_list = true;
  return element;
}

// With a fresh symbol for each size that varies. `hint` is the position of the op's element_shape input.
Type element_of(Inference& c, int hint) {
  const Type& list = c.in(0);
  Type element(list.dtype);
  element.shape = !list.is_blank ? list.shape : c.has(hint) ? c.sizes(hint) : std::nullopt;
  // A scalar hint is TensorFlow's way to say that the rank is unknown.
  if (list.is_blank && c.has(hint) && c.in(hint).has_rank() && c.in(hint).rank() == 0) element.shape.reset();
  if (element.has_rank())
    for (Dim& dim : *element.shape) dim = dim.is_constant() && dim.value() < 0 ? Inference::fresh() : dim;
  return element;
}

void infer_new(Inference& c) {
  Type type = list_of(Type(c.attrs().dtype("dtype")));
  type.is_blank = true;
  c.set(type);
}

void infer_from_tensor(Inference& c) {
  Type type = list_of(c.in(0));
  if (type.has_rank()) type.shape->erase(type.shape->begin() + normalize_axis(0, type.rank()));
  c.set(type);
}

void infer_split(Inference& c) {
  Type type = list_of(c.in(0));
  const bool is_unit = c.in(1).has_rank() && c.in(1).rank() == 0 && c.ints(1) == Ints{1};
  if (type.has_rank())
    (*type.shape)[normalize_axis(c.attrs().integer("axis"), type.rank())] = is_unit ? 1 : Type::kVaries;
  c.set(type);
}

void infer_stack(Inference& c) {
  Type type = element_of(c, 1);
  if (type.has_rank()) type.shape->insert(type.shape->begin(), Inference::fresh());
  c.set(type);
}

void infer_concat(Inference& c) {
  Type type = element_of(c, 1);
  if (type.has_rank()) (*type.shape)[normalize_axis(c.attrs().integer("axis"), type.rank())] = Inference::fresh();
  c.set(type);
}

int64_t scalar_of(const View& view) {
  require(view.count() == 1 && is_integer(view.dtype), "expected one integer, found {}", view);
  return view.get_int(0);
}

// `places` is the length, or one more where the end itself is a place.
int64_t position(const View& index, std::span<const Tensor> list, int64_t places) {
  const int64_t given = scalar_of(index), place = given < 0 ? given + std::ssize(list) : given;
  require(place >= 0 && place < places, "index {} is outside a list of {} elements", given, list.size());
  return place;
}

// `skipped` is the number of the output's leading axes that are not the element's.
Shape unwritten_shape(const Operands& o, int hint, int skipped) {
  for (const Tensor& element : elements_of(o.list(0)))
    if (element) return element.shape;
  // The runtime presets the output's shape to what its type says, with -1 for what that leaves open.
  const Shape& expected = o.out().shape;
  const bool has_type = o.node().output()->type.has_rank();
  Shape shape = has_type ? Shape({expected.begin() + skipped, expected.end()}) : Shape();
  const Shape hinted = o.has(hint) && o.in(hint).rank() == 1 ? Shape(o.in(hint).ints()) : shape;
  if (!has_type) shape = hinted;
  for (int axis = 0; axis < shape.rank(); ++axis)
    if (shape[axis] < 0) shape[axis] = axis < hinted.rank() ? std::max<int64_t>(hinted[axis], 0) : 0;
  return shape;
}

void copy_element(void* to, const Tensor& element, size_t offset, size_t bytes) {
  if (bytes == 0) return;
  element ? std::memcpy(to, element.as<char>() + offset, bytes) : std::memset(to, 0, bytes);
}

List split(const View& x, int axis, const Ints& sizes) {
  const size_t step = x.shape.count(axis + 1, x.rank()) * size_of(x.dtype);
  List list;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    require(size >= 0 && size <= x.shape[axis] - start, "the sizes {} do not add up to {}", sizes, x.shape[axis]);
    Shape shape = x.shape;
    shape[axis] = size;
    const Tensor& part = list.emplace_back(x.dtype, shape);
    for (int64_t row = 0; part.count() > 0 && row < x.shape.count(0, axis); ++row)
      std::memcpy(part.as<char>() + row * size * step, x.as<char>() + (row * x.shape[axis] + start) * step,
                  size * step);
    start += size;
  }
  require(start == x.shape[axis], "the sizes {} do not add up to {}", sizes, x.shape[axis]);
  return list;
}

Ints chunks(int64_t total, int64_t chunk) {
  require(chunk > 0 && total / chunk <= kMaxListLength, "cannot split {} into chunks of {}", total, chunk);
  Ints sizes(total / chunk, chunk);
  if (total % chunk != 0) sizes.push_back(total % chunk);
  return sizes;
}

void run_new(Operands& o) {
  List list;
  resize_list(list, scalar_of(o.in(0)));
  o.set_list(0, std::move(list));
}

void run_from_tensor(Operands& o) {
  const View& x = o.in(0);
  List list = split(x, normalize_axis(0, x.rank()), chunks(x.shape[0], 1));
  for (Tensor& element : list) element = element.reshaped(Shape({x.shape.begin() + 1, x.shape.end()}));
  o.set_list(0, std::move(list));
}

void run_split(Operands& o) {
  const View &x = o.in(0), &sizes = o.in(1);
  const int axis = normalize_axis(o.attrs().integer("axis"), x.rank());
  o.set_list(0, split(x, axis, sizes.rank() == 0 ? chunks(x.shape[axis], scalar_of(sizes)) : sizes.ints()));
}

void run_get(Operands& o) {
  const auto list = elements_of(o.list(0));
  const Tensor& element = list[position(o.in(1), list, std::ssize(list))];
  const View& out = o.allocate(0, element ? element.shape : unwritten_shape(o, 2, 0));
  copy_element(out.data, element, 0, out.bytes());
}

void run_set(Operands& o) {
  List list = o.take_list(0);
  const int64_t length = std::ssize(elements_of(list));
  const int64_t place = position(o.in(1), elements_of(list), o.attrs().flag("grow") ? kMaxListLength : length);
  if (place >= length) resize_list(list, place + 1);
  elements_of(list)[place] = Tensor::copy_of(o.in(2));
  o.set_list(0, std::move(list));
}

void run_insert(Operands& o) {
  List list = o.take_list(0);
  const int64_t length = std::ssize(elements_of(list));
  insert_element(list, o.has(2) ? position(o.in(2), elements_of(list), length + 1) : length, Tensor::copy_of(o.in(1)));
  o.set_list(0, std::move(list));
}

void run_erase(Operands& o) {
  List list = o.take_list(0);
  const int64_t length = std::ssize(elements_of(list));
  require(length > 0, "cannot erase from an empty list");
  erase_element(list, o.has(1) ? position(o.in(1), elements_of(list), length) : length - 1);
  o.set_list(0, std::move(list));
}

void run_stack(Operands& o) {
  const auto list = elements_of(o.list(0));
  const Shape step = unwritten_shape(o, 1, 1);
  Shape shape{std::ssize(list)};
  for (const int64_t size : step) shape.push_back(size);
  char* to = o.allocate(0, shape).as<char>();
  const size_t bytes = step.count() * size_of(o.out().dtype);
  for (const Tensor& element : list) {
    require(!element || element.shape == step, "cannot stack elements of shapes {} and {}", step, element.shape);
    copy_element(to, element, 0, bytes);
    to += bytes;
  }
}

void run_concat(Operands& o) {
  const auto list = elements_of(o.list(0));
  const Shape first = unwritten_shape(o, 1, 0);
  const int axis = normalize_axis(o.attrs().integer("axis"), first.rank());
  Shape shape = first;
  shape[axis] = 0;
  for (const Tensor& element : list) {
    Shape other = element ? element.shape : first;
    const int64_t size = std::exchange(other[axis], first[axis]);
    require(other == first, "cannot join elements of shapes {} and {} along axis {}", first, element.shape, axis);
    shape[axis] += size;
  }
  const View& out = o.allocate(0, shape);
  char* to = out.as<char>();
  for (int64_t row = 0; out.count() > 0 && row < shape.count(0, axis); ++row) {
    for (const Tensor& element : list) {
      const size_t bytes = (element ? element.shape : first).count(axis, shape.rank()) * size_of(out.dtype);
      copy_element(to, element, row * bytes, bytes);
      to += bytes;
    }
  }
}

OpDef list_op(OpDef op) {
  op.traits = kSizesItself;
  return op;
}

constexpr uint32_t kFirst = input_mask(0), kSecond = input_mask(1);

const OpRegistration kOps{
    // ListNew(count): that many unwritten elements.
    list_op({.name = "ListNew",
             .attrs = {{"dtype", DType::f32}},
             .size_inputs = kFirst,
             .infer = infer_new,
             .reference = run_new}),
    // ListFromTensor(x): its slices along axis 0, without that axis.
    list_op({.name = "ListFromTensor", .infer = infer_from_tensor, .reference = run_from_tensor}),
    // ListSplit(x, sizes): a scalar size means chunks of it, the last perhaps shorter.
    list_op({.name = "ListSplit",
             .min_inputs = 2,
             .max_inputs = 2,
             .attrs = {{"axis", 0}},
             .size_inputs = kSecond,
             .infer = infer_split,
             .reference = run_split}),
    list_op({.name = "ListLength",
             .list_inputs = kFirst,
             .infer = [](Inference& c) { c.set(Type(DType::i64, {})); },
             .reference = [](Operands& o) { o.allocate(0, {}).set_int(0, std::ssize(elements_of(o.list(0)))); }}),
    // ListGet(list, index, element_shape?)
    list_op({.name = "ListGet",
             .min_inputs = 2,
             .max_inputs = 3,
             .size_inputs = input_mask(1, 2),
             .list_inputs = kFirst,
             .infer = [](Inference& c) { c.set(element_of(c, 2)); },
             .reference = run_get}),
    // ListSet(list, index, x): with `grow`, an index past the end lengthens the list.
    list_op({.name = "ListSet",
             .min_inputs = 3,
             .max_inputs = 3,
             .attrs = {{"grow", false}},
             .size_inputs = kSecond,
             .list_inputs = kFirst,
             .infer = [](Inference& c) { c.set(join(c.in(0), list_of(c.in(2)))); },
             .reference = run_set}),
    // ListInsert(list, x, index?) and ListErase(list, index?): at the end by default.
    list_op({.name = "ListInsert",
             .min_inputs = 2,
             .max_inputs = 3,
             .size_inputs = input_mask(2),
             .list_inputs = kFirst,
             .infer = [](Inference& c) { c.set(join(c.in(0), list_of(c.in(1)))); },
             .reference = run_insert}),
    list_op({.name = "ListErase",
             .max_inputs = 2,
             .size_inputs = kSecond,
             .list_inputs = kFirst,
             .infer = [](Inference& c) { c.set(c.in(0)); },
             .reference = run_erase}),
    // ListStack(list, element_shape?): along a new axis 0.
    list_op({.name = "ListStack",
             .max_inputs = 2,
             .size_inputs = kSecond,
             .list_inputs = kFirst,
             .infer = infer_stack,
             .reference = run_stack}),
    list_op({.name = "ListConcat",
             .attrs = {{"axis", 0}},
             .list_inputs = kFirst,
             .infer = infer_concat,
             .reference = run_concat}),
};

}  // namespace
}  // namespace treadle::core
