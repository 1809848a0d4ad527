#pragma once

#include <optional>

#include "ir/model.h"

// Running several calls as one batch, with the answers that they would get alone.
namespace treadle::core::ragged {

// How to join calls for one model. Each input is padded with zeros to the largest sizes among the calls, and laid after
// the others along its row axis. Every size here is an expression of the inputs' symbols.
struct Batching {
  struct Result {
    Dims shape;
    // The same elements with merged axes taken apart. A call's part is a box in these: its own rows, and the start of
    // every other axis.
    Dims factors;
  };

  Dim rows;
  std::vector<int> row_axes;  // by input
  // Unless there are none, the model's last input is int32 [lengths, rows], with the value of each for each row.
  Dims lengths;
  // Calls may share a batch only if they agree on these.
  Dims keys;
  // No call's value of these may be below 1, or above the batch's.
  Dims padded;
  // What each call must meet, or else run alone.
  std::vector<SizeCheck> checks;
  std::vector<Result> results;
  // The shape of every tensor that is computed, to estimate time and memory.
  std::vector<Dims> tensors;
  std::vector<Dims> masked;  // the shape of each whose padding has to be filled
  // Of a padded batch: the nodes that the others are fused into, to estimate what starting one costs.
  int gemms = 0, recurrences = 0;
};

// For a model that runs as it is on calls that differ only in their number of rows. Nothing unless the graph proves
// that no row sees another.
std::optional<Batching> batch_equal_sizes(const Model& model);

// A model in two parts: one that takes calls of unequal sizes at once, and the rest, which runs a call at a time.
struct Split {
  Batching batching;
  Model batched;
  // Its inputs are the outputs of `batched`. Without it, those are the model's.
  std::optional<Model> rest;
};

struct Analysis {
  std::optional<Split> split;  // absent if nothing worth batching can be
  // Where the part that runs a call at a time begins, and why.
  std::vector<std::string> reasons;
};

Analysis batch_unequal_sizes(const Model& model);

// For `inspect`: what run_many does with this model.
std::vector<std::string> describe_batching(const Model& model);

}  // namespace treadle::core::ragged
