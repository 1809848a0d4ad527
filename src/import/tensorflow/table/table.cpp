#include "import/tensorflow/table/table.h"

#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>

#include <memory>
#include <new>

namespace treadle::core::tensorflow {
namespace {

class BytesFile : public leveldb::RandomAccessFile {
 public:
  explicit BytesFile(std::string_view bytes) : bytes_(bytes) {}

  leveldb::Status Read(uint64_t offset, size_t size, leveldb::Slice* result, char* /*scratch*/) const override {
    // LevelDB adds a trailer to the size that the file gives, so a shorter read means that the sum wrapped round.
    constexpr size_t kTrailerSize = 5;
    if (size < kTrailerSize || offset > bytes_.size() || size > bytes_.size() - offset)
      return leveldb::Status::Corruption("a block lies outside the file");
    *result = leveldb::Slice(bytes_.data() + offset, size);
    return leveldb::Status::OK();
  }

 private:
  std::string_view bytes_;
};

leveldb::Status read_entries(std::string_view bytes, Table& entries) {
  BytesFile file(bytes);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* opened = nullptr;
  const leveldb::Status status = leveldb::Table::Open(options, &file, bytes.size(), &opened);
  const std::unique_ptr<leveldb::Table> table(opened);
  if (!status.ok()) return status;

  leveldb::ReadOptions reading;
  reading.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> entry(table->NewIterator(reading));
  for (entry->SeekToFirst(); entry->Valid(); entry->Next())
    entries[entry->key().ToString()] = entry->value().ToString();
  return entry->status();
}

}  // namespace

void treadle_read_table(std::string_view bytes, Table& entries, std::string& problem) {
  try {
    if (const leveldb::Status status = read_entries(bytes, entries); !status.ok()) problem = status.ToString();
  } catch (const std::bad_alloc&) {
    problem = "a block is larger than memory";
  }
}

}  // namespace treadle::core::tensorflow
