#pragma once

#include <gmock/gmock.h>

#include "support/models.h"

namespace treadle::core::test {

// One node whose first input has this type and whose others are constants; an empty tensor stands for an absent one.
inline Model op_model(std::string_view op, const Type& first, const std::vector<Tensor>& rest, const Attrs& attrs) {
  return make_model({first}, [&](Builder& b, Values inputs) {
    for (const Tensor& tensor : rest) inputs.push_back(tensor ? b.constant(tensor) : nullptr);
    return b.node(op, inputs, attrs).outputs();
  });
}

// Also checks that the shape rule gives the same with fixed sizes, dynamic dimensions and an unknown rank.
inline std::vector<Tensor> op_outputs(std::string_view op, const Tensor& x, const std::vector<Tensor>& rest = {},
                                      const Attrs& attrs = {}) {
  std::vector<Tensor> outputs = run(op_model(op, {x.dtype, to_dims(x.shape)}, rest, attrs), {x});
  EXPECT_TRUE(are_close(run(op_model(op, free_type(x), rest, attrs), {x}), outputs, 0));
  const Type unranked = op_model(op, Type(x.dtype), rest, attrs).graph->results()[0]->type;
  EXPECT_TRUE(!unranked.has_rank() || unranked.rank() == outputs[0].rank());
  return outputs;
}

inline Tensor op_output(std::string_view op, const Tensor& x, const std::vector<Tensor>& rest = {},
                        const Attrs& attrs = {}) {
  return op_outputs(op, x, rest, attrs)[0];
}

inline std::string op_error(std::string_view op, const Tensor& x, const std::vector<Tensor>& rest = {},
                            const Attrs& attrs = {}) {
  return error_of([&] { run(op_model(op, free_type(x), rest, attrs), {x}); });
}

}  // namespace treadle::core::test
