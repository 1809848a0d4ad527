// TensorArray and TensorList. A TensorArray's flow value, which orders its reads and writes, is the list itself; its
// handle leads only to the node that made it.

#include <algorithm>

#include "import/tensorflow/converter.h"
#include "ops/control_flow.h"

namespace treadle::core::tensorflow {
namespace {

Value* new_list(Builder& b, Value* length, DType dtype) { return b.op("ListNew", {length}, {{"dtype", dtype}}); }

Value* set_element(Builder& b, Value* list, Value* index, Value* x, bool grow) {
  return b.op("ListSet", {list, index, x}, {{"grow", grow}});
}

Value* scatter_elements(Builder& b, Value* list, Value* indices, Value* x, bool grow) {
  const auto step = [&](Builder& body, const LoopArguments& iteration) {
    return LoopResults{
        .carried = {set_element(body, iteration.carried[0], iteration.sliced[0], iteration.sliced[1], grow)}};
  };
  return build_loop(b, {.carried = {list}, .sliced = {{indices}, {x}}}, step).output();
}

// Only the chosen elements need have one shape.
Value* gather_elements(Builder& b, Value* list, Value* indices, Value* element_shape) {
  const auto step = [&](Builder& body, const LoopArguments& iteration) {
    return LoopResults{.stacked = {body.op("ListGet", {list, iteration.sliced[0], element_shape})}};
  };
  return build_loop(b, {.sliced = {{indices}}}, step).output();
}

const SourceNode& array_of(const Call& c) {
  const SourceNode* array = c.node.input(0).from("TensorArrayV3");
  require(array && array->input(0), "cannot tell which TensorArray it works on");
  return *array;
}

// Null if the rank is unknown.
Value* declared_shape(const Call& c) {
  std::optional<Ints> sizes = c.node.sizes("element_shape");
  if (!sizes) sizes = array_of(c).sizes("element_shape");
  return sizes ? c.b.ints(*sizes) : nullptr;
}

bool is_same_number(Edge a, Edge b) {
  const Tensor number = a.constant();
  return a == b || (number && b.is_constant(number.ints()));
}

// Whether the indices of a gather are those of all the array's elements.
bool gathers_all(const Call& c) {
  const Edge indices = c.node.input(1);
  if (!is_iota(indices)) return false;
  const SourceNode& array = array_of(c);
  const Edge count = indices.node->input(1);
  if (const SourceNode* size = count.from("TensorArraySizeV3")) return size->input(1) == c.node.input(2);
  if (array.flag("dynamic_size")) return false;
  return count ? is_same_number(count, array.input(0)) : array.input(0).is_constant({indices.constant().count()});
}

Value* gather_from_array(Call& c) {
  if (gathers_all(c)) return c.b.op("ListStack", {c.in(2), declared_shape(c)});
  return gather_elements(c.b, c.in(2), c.in(1), declared_shape(c));
}

// Unstacking into a new array makes the whole list, unless the array is longer and something could notice.
Value* scatter_into_array(Call& c) {
  const SourceNode& array = array_of(c);
  const auto only_reads = [&](const Use& use) {
    return use.user == &c.node || (use.user && use.user->op == "TensorArrayReadV3");
  };
  const bool is_unstack = is_iota(c.node.input(1)) && c.node.input(3).node == &array;
  const Node* made = c.in(3)->producer(op::ListNew);
  const Dims length = made ? made->input(0)->type.contents.value_or(Dims()) : Dims();
  const Type& rows = c.in(2)->type;
  const bool fills_it = length.size() == 1 && rows.has_rank() && at_least(rows.dim(0), length[0]) == Truth::yes;
  if (is_unstack && (fills_it || std::all_of(array.uses.begin(), array.uses.end(), only_reads)))
    return c.b.op("ListFromTensor", {c.in(2)});
  return scatter_elements(c.b, c.in(3), c.in(1), c.in(2), array.flag("dynamic_size"));
}

Values new_array(Call& c) {
  Value* list = new_list(c.b, c.in(0), c.node.dtype("dtype"));
  return {list, list};
}

Value* length_of(Builder& b, Value* list) { return cast(b, b.op("ListLength", {list}), DType::i32); }

// A scalar stands for an unknown rank.
Value* element_shape(const Call& c, int input) {
  Value* shape = c.in(input);
  return shape->type.has_rank() && shape->rank() == 1 ? shape : nullptr;
}

Value* new_tensor_list(Call& c, Value* length) { return new_list(c.b, length, c.node.dtype("element_dtype")); }

Values pop_back(Call& c) {
  return {c.b.op("ListErase", {c.in(0)}), c.b.op("ListGet", {c.in(0), c.b.integer(-1), element_shape(c, 1)})};
}

Value* scatter_into_new_list(Call& c) {
  Value* length = c.count() > 3 ? c.b.op("Max", {c.in(3), scalar_like(c.b, c.in(3), 0)}) : c.b.integer(0);
  return scatter_elements(c.b, new_tensor_list(c, length), c.in(1), c.in(0), true);
}

const ConverterRegistration kConverters{
    {"TensorArrayV3", new_array, "handle flow"},
    {"TensorArrayReadV3", [](Call& c) { return c.b.op("ListGet", {c.in(2), c.in(1), declared_shape(c)}); }},
    {"TensorArrayWriteV3",
     [](Call& c) { return set_element(c.b, c.in(3), c.in(1), c.in(2), array_of(c).flag("dynamic_size")); }},
    {"TensorArrayGatherV3", gather_from_array},
    {"TensorArrayScatterV3", scatter_into_array},
    {"TensorArraySizeV3", [](Call& c) { return length_of(c.b, c.in(1)); }},
    {"TensorArrayConcatV3", [](Call& c) { return Values{c.b.op("ListConcat", {c.in(1)})}; }, "value lengths"},
    {"TensorArraySplitV3", [](Call& c) { return c.b.op("ListSplit", {c.in(1), c.in(2)}); }},

    {"TensorListReserve", [](Call& c) { return new_tensor_list(c, c.in(1)); }},
    {"EmptyTensorList", [](Call& c) { return new_tensor_list(c, c.b.integer(0)); }},
    {"TensorListFromTensor", [](Call& c) { return c.b.op("ListFromTensor", {c.in(0)}); }},
    {"TensorListGetItem", [](Call& c) { return c.b.op("ListGet", {c.in(0), c.in(1), element_shape(c, 2)}); }},
    {"TensorListSetItem",
     [](Call& c) { return set_element(c.b, c.in(0), c.in(1), c.in(2), c.node.flag("resize_if_index_out_of_bounds")); }},
    {"TensorListPushBack", [](Call& c) { return c.b.op("ListInsert", {c.in(0), c.in(1)}); }},
    {"TensorListPopBack", pop_back, "output_handle tensor"},
    {"TensorListStack", [](Call& c) { return c.b.op("ListStack", {c.in(0), element_shape(c, 1)}); }},
    {"TensorListGather", [](Call& c) { return gather_elements(c.b, c.in(0), c.in(1), element_shape(c, 2)); }},
    {"TensorListScatter TensorListScatterV2", scatter_into_new_list},
    {"TensorListScatterIntoExistingList",
     [](Call& c) { return scatter_elements(c.b, c.in(0), c.in(2), c.in(1), true); }},
    {"TensorListLength", [](Call& c) { return length_of(c.b, c.in(0)); }},
    {"TensorListConcat TensorListConcatV2", [](Call& c) { return Values{c.b.op("ListConcat", {c.in(0)})}; },
     "tensor lengths"},
    {"TensorListSplit", [](Call& c) { return c.b.op("ListSplit", {c.in(0), c.in(2)}); }},
};

}  // namespace
}  // namespace treadle::core::tensorflow
