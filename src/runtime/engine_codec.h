#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/model.h"

// Between a Model and the sections of an engine file.
namespace treadle::core {

inline constexpr size_t kEngineAlignment = 64;

inline size_t aligned_size(size_t bytes) {
  return (bytes + kEngineAlignment - 1) / kEngineAlignment * kEngineAlignment;
}

struct EncodedModel {
  std::string graph, notes;
  std::vector<Tensor> weights;  // each padded to the alignment
};

EncodedModel encode_model(const Model& model);

// The model's constants point into `weights`, which `owner` keeps alive.
Model decode_model(std::string_view graph, std::string_view notes, std::string_view weights,
                   const std::shared_ptr<const void>& owner);

}  // namespace treadle::core
