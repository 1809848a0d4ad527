#pragma once

#include <functional>

#include "base/file.h"
#include "streaming/split.h"

namespace treadle::core::streaming {

// One stream's state, on the host.
struct SavedState {
  int64_t position = 0;  // how many steps it has had
  std::vector<Tensor> tensors;
};

// Absent for the stream that is run with no ids.
using StreamId = std::optional<int64_t>;

// The same for models that differ in their weights' values and their names alone.
uint64_t fingerprint(const Model& model, const Split& split, const Model& step);

// The file at `path` is either whole or as it was.
void write_state_file(const std::string& path, uint64_t fingerprint, std::string_view note,
                      const std::vector<StreamId>& ids, const std::function<SavedState(StreamId)>& state_of);

class StateFile {
 public:
  // Throws if the file is damaged, or is another model's.
  StateFile(const std::string& path, uint64_t fingerprint);

  std::string_view note() const { return note_; }
  void for_each(const std::function<void(StreamId, const SavedState&)>& visit) const;

 private:
  std::shared_ptr<const MappedFile> file_;
  std::string_view note_, records_;
};

}  // namespace treadle::core::streaming
