#pragma once

#include <set>

#include "cli/stream/command.h"
#include "cli/stream/journal.h"
#include "cli/stream/steps.h"

namespace treadle::cli {

// Gathers rows into calls of a stream, and prints their results in the rows' order. A call has one step of each of its
// streams, so that an output with no time axis is seen after every step; or as many as a fixed length asks for.
class Ticker {
 public:
  // `inputs` has every input but the one at `series`.
  Ticker(const Engine& engine, std::vector<Tensor> inputs, size_t series, const RunArguments& run,
         const StreamArguments& stream, bool reads_file);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  int64_t features() const { return Steps(tensor_for(1), port_).width(); }
  // False for a row that an earlier process has run. Throws on one that the input cannot hold.
  bool takes(const Row& row);
  void add(Row row);
  // Runs what is waiting, if it makes a whole call, and saves the state if that is due.
  void catch_up();
  // Without --state, the sequences end with the input, and what they held back is printed.
  void finish(bool has_input_ended);

 private:
  Tensor tensor_for(int64_t streams) const;
  void run_waiting();
  void print(std::span<const Tensor> outputs, const std::vector<int64_t>& ids);

  Stream stream_;
  std::vector<Tensor> inputs_;
  size_t series_;
  Port input_;
  StreamAxes axes_;
  StreamPort port_;
  int64_t steps_ = 1;  // of a call
  size_t most_streams_ = 1;
  bool has_ids_, is_kept_, is_fixed_ = false;
  Journal journal_;
  std::optional<StepPrinter> printer_;
  std::vector<Row> waiting_;
  std::set<std::string> waiting_ids_;
  std::vector<int64_t> turned_;  // to a state that is not finite, in this call
};

}  // namespace treadle::cli
