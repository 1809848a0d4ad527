#include "runtime/custom_call.h"

namespace treadle::core {
namespace {

treadle::Tensor borrowed(const View& view, Place place) {
  return treadle::Tensor::borrow(view.dtype, {view.shape.begin(), view.shape.end()}, view.data, place);
}

}  // namespace

Attributes public_attributes(const Attrs& attrs) {
  Attributes attributes;
  for (const Attr& attr : attrs.all()) {
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (!std::is_same_v<T, Tensor>) attributes[attr.name] = value;
        },
        attr.value);
  }
  return attributes;
}

CustomCall::CustomCall(const Operands& operands, Place place) : attributes_(public_attributes(operands.attrs())) {
  for (int i = 0; i < operands.input_count(); ++i) inputs_.push_back(borrowed(operands.in(i), place));
  for (int i = 0; i < operands.output_count(); ++i) outputs_.push_back(borrowed(operands.out(i), place));
}

}  // namespace treadle::core
