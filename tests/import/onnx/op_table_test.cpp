#include "import/onnx/op_table.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/file.h"

namespace treadle::core::onnx {
namespace {

// From here to its end, the page is written by this test.
constexpr std::string_view kPage = "docs/reference/onnx.md", kMarker = "<!-- Generated from src/import/onnx/ops. -->\n";

std::string generated_tables() {
  std::string ops = "\n| Family | Operators |\n|---|---|\n", limits = "\n| Operator | Limits |\n|---|---|\n";
  for (const OpFamily* family : op_families()) {
    std::string names;
    for (const OpEntry& entry : family->entries) {
      names.append(names.empty() ? "" : ", ").append(entry.name);
      if (!entry.limits.empty()) limits += fmt::format("| {} | {} |\n", entry.name, entry.limits);
    }
    ops += fmt::format("| {} | {} |\n", family->title, names);
  }
  return ops + limits;
}

TEST(OnnxOpTable, NoOpHasTwoEntries) {
  for (const OpFamily* family : op_families())
    for (const OpEntry& entry : family->entries) EXPECT_EQ(find_entry(entry.name), &entry) << entry.name;
}

TEST(OnnxOpTable, TheDocsAreUpToDate) {
  const std::string page(MappedFile::open(std::string(kPage))->bytes());
  const size_t marker = page.find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string current = page.substr(0, marker + kMarker.size()) + generated_tables();
  if (std::getenv("TREADLE_UPDATE_DOCS") == nullptr) {
    EXPECT_EQ(page, current) << "run this test with TREADLE_UPDATE_DOCS=1";
    return;
  }
  AtomicFile file{std::string(kPage)};
  file.write(current);
  file.commit();
}

}  // namespace
}  // namespace treadle::core::onnx
