#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/common.h"
#include "cli/table.h"
#include "treadle/model.h"
#include "treadle/vision.h"

namespace treadle::cli {

// The largest size and rank that a flag may give.
inline constexpr int64_t kMaxDimension = INT32_MAX;
inline constexpr size_t kMaxRank = 12;

// A mistake in the command line itself, which ends with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void misuse(std::string_view flag, std::string_view expected, std::string_view found);

using Pairs = std::vector<std::pair<std::string, std::string>>;
// Each argument split at its first =. `form` is for messages.
Pairs pairs_of(const std::vector<std::string>& arguments, std::string_view flag, std::string_view form);
// From KEY=VALUE arguments.
void add_settings(Settings& settings, const std::vector<std::string>& arguments);

// Throws if writing to `path` would destroy a source model.
void protect_source(const std::string& source, const std::string& path);
void make_folder(const std::string& path);
// The shortest text that reads back as the same element.
std::string element_text(const Tensor& tensor, int64_t index);

// What every command that takes a model also takes.
struct ModelArguments {
  std::string path;
  Options options;
  std::vector<std::string> inputs, outputs, shapes;
  std::string signature;
  Settings settings;

  Cut cut() const;
  Engine build() const;
  Engine build(Model model) const;
};

// NAME=1x3xHx64:640
struct ShapeArgument {
  struct Size {
    std::string word;  // of a dynamic dimension
    int64_t low = 1, high = 1;
  };
  std::string name;
  std::vector<Size> sizes;

  static ShapeArgument parse(const std::string& text);
};

// The tensors of NAME=FILE.npy and NAME=FILE.csv arguments, in order.
struct InputFiles {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
  std::vector<std::optional<Table>> tables;  // of those that are CSV files

  static InputFiles read(const std::vector<std::string>& arguments, const std::vector<std::string>& columns = {});
  // Gives the tables the shapes and types that the model takes.
  void fit_tables(const Model& model);
  // Makes them the inputs to import, and examples for a model that does not say what it takes.
  void describe_in(Cut& cut, Model::Examples& examples) const;
  const Tensor* find(const std::string& name) const;
};

// The dtype and rank, with every dimension dynamic.
Type dynamic_type(DType dtype, size_t rank);

}  // namespace treadle::cli
