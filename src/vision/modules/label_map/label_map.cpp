// The label_map module: protobuf's text format.
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "label_map.pb.h"
#include "vision/labels.h"

namespace treadle::core::vision {
namespace {

struct FirstError : google::protobuf::io::ErrorCollector {
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, message);
  }

  std::string text;
};

ClassNames read(const std::string& text, const std::string& path) {
  constexpr int kDeepestNesting = 32;
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kDeepestNesting);
  format::LabelMap map;
  if (!parser.ParseFromString(text, &map)) fail("{}: {}", path, error.text);
  ClassNames names;
  for (int i = 0; i < map.item_size(); ++i) {
    const format::LabelMap::Item& item = map.item(i);
    require(item.has_id(), "{}: item {} of the label map has no id", path, i + 1);
    names.emplace(item.id(), item.display_name().empty() ? item.name() : item.display_name());
  }
  return names;
}

}  // namespace

extern "C" const LabelMapReader treadle_label_map{read};

}  // namespace treadle::core::vision
