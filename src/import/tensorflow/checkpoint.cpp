#include "import/tensorflow/checkpoint.h"

#include "base/module.h"
#include "import/tensorflow/tensors.h"
#include "tf_saved_model.pb.h"

namespace treadle::core::tensorflow {

Checkpoint::Checkpoint(std::string prefix) : prefix_(std::move(prefix)) {
  const auto read_table = reinterpret_cast<decltype(&treadle_read_table)>(module_symbol("table", "treadle_read_table"));
  std::string problem;
  read_table(MappedFile::open(prefix_ + ".index")->bytes(), index_, problem);
  require(problem.empty(), "{}.index is damaged: {}", prefix_, problem);

  schema::BundleHeader header;
  require(index_.contains("") && header.ParseFromString(index_[""]), "{}.index has no header", prefix_);
  require(header.endianness() == 0, "the variables were saved on a big-endian machine");
  shard_count_ = header.num_shards();
}

Tensor Checkpoint::read(const std::string& key) {
  schema::BundleEntry entry;
  const auto found = index_.find(key);
  require(found != index_.end() && entry.ParseFromString(found->second), "{}.index lacks {}", prefix_, key);
  require(entry.slices().empty(), "the variable {} is saved in partitions; freeze the graph, or save it whole", key);

  const std::string path = fmt::format("{}.data-{:05}-of-{:05}", prefix_, entry.shard_id(), shard_count_);
  std::shared_ptr<const MappedFile>& shard = shards_[entry.shard_id()];
  if (!shard) shard = MappedFile::open(path);
  const std::string_view bytes = shard->bytes();
  const auto offset = static_cast<size_t>(entry.offset()), size = static_cast<size_t>(entry.size());
  require(offset <= bytes.size() && size <= bytes.size() - offset, "{} is cut short: it ends before {}", path, key);
  return to_tensor(to_dtype(entry.dtype()), entry.shape(), bytes.substr(offset, size));
}

}  // namespace treadle::core::tensorflow
