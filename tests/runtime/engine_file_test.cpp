#include "runtime/engine_file.h"

#include <gmock/gmock.h>

#include <cstring>
#include <fstream>
#include <set>

#include "base/file.h"
#include "support/models.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;

constexpr const char* kGolden = TREADLE_TEST_DATA "/engines/version-1.treadle";

// The golden file after an edit, with its checksum put right.
Model parse_edited(const std::function<void(char*)>& edit) {
  const auto file = MappedFile::open(kGolden);
  const std::string_view original = file->bytes();
  const auto copy =
      std::make_shared<Tensor>(Tensor::from_bytes(DType::u8, {std::ssize(original)}, original.data(), original.size()));
  const std::string_view bytes(copy->as<char>(), original.size());
  edit(copy->as<char>());
  const uint64_t checksum = engine_checksum(bytes.substr(0, bytes.size() - 8));
  std::memcpy(copy->as<char>() + bytes.size() - 8, &checksum, 8);
  return parse_engine_file(bytes, copy);
}

TEST(EngineFile, KeepsTheGraphAndItsNotes) {
  Model model = load_engine_file(kGolden);
  model.precision = Precision::bf16;
  model.remarks = {"a remark that is not UTF-8: \xff"};
  model.kernel_choices = {{"device/op", "3"}};
  const std::string path = testing::TempDir() + "round_trip.treadle";
  save_engine_file(model, path);
  const Model loaded = load_engine_file(path);
  std::remove(path.c_str());
  EXPECT_EQ(count_ops(*loaded.graph), count_ops(*model.graph));
  EXPECT_EQ(loaded.graph->nodes().back()->sources, model.graph->nodes().back()->sources);
  EXPECT_EQ(std::tie(loaded.input_names, loaded.output_names, loaded.precision, loaded.remarks, loaded.kernel_choices),
            std::tie(model.input_names, model.output_names, model.precision, model.remarks, model.kernel_choices));
}

TEST(EngineFile, SkipsAnUnknownSectionOnlyIfItIsOptional) {
  constexpr int kNotes = 48;  // the entry's kind, which its flag follows
  EXPECT_TRUE(parse_edited([](char* bytes) { bytes[kNotes] = 9; }).remarks.empty());
  EXPECT_THAT(error_of([] { parse_edited([](char* bytes) { bytes[kNotes] = bytes[kNotes + 4] = 9; }); }),
              HasSubstr("later release"));
}

TEST(EngineFile, DamageBehindAValidChecksumIsAnErrorOrHarmless) {
  int refused = 0;
  for (int offset = 0; offset < 3000; offset += 3)
    refused += error_of([&] {
                 parse_edited([&](char* bytes) { bytes[offset] ^= static_cast<char>(1 << offset % 8); });
               }) != "no error";
  EXPECT_GT(refused, 300);
}

// Each line is an op and its version, or those and an attribute with its kind.
TEST(EngineFile, EveryReleasedOpAndAttributeStillExists) {
  std::set<std::string> defined;
  for (const OpDef* op : all_ops()) {
    defined.insert(fmt::format("{} {}", op->name, op->version));
    for (const Attr& attr : op->attrs.all())
      defined.insert(fmt::format("{} {} {} {}", op->name, op->version, attr.name, attr.value.index()));
  }
  std::ifstream released(TREADLE_TEST_DATA "/engines/ops.txt");
  for (std::string line; std::getline(released, line);)
    EXPECT_EQ(defined.erase(line), 1) << "engine files that hold '" << line << "' need a migration";
  for (const std::string& line : defined) ADD_FAILURE() << "add to ops.txt: " << line;
}

}  // namespace
}  // namespace treadle::core::test
