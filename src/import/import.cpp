#include "import/import.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/memory_file.h"
#include "base/text.h"
#include "base/text_file.h"
#include "import/from_memory.h"

namespace treadle::core {
namespace {

std::vector<Importer>& importers() {
  static std::vector<Importer> all;
  return all;
}

template <class T>
const T* find_by_port(const std::map<std::string, T>& entries, const std::string& name) {
  std::vector<std::string> names;
  for (const auto& entry : entries) names.push_back(entry.first);
  const int index = find_port(names, name);
  return index < 0 ? nullptr : &entries.at(names[index]);
}

// The commonest broken downloads, which would otherwise be reported as malformed models.
void reject_stand_ins(std::string_view bytes) {
  require(!bytes.empty(), "expected a model, found an empty file");
  require(!bytes.starts_with("version https://git-lfs"),
          "expected a model, found a Git LFS pointer; fetch the file with `git lfs pull`");
  const std::string_view text = bytes.substr(std::min(bytes.substr(0, 64).find_first_not_of(" \r\n"), bytes.size()));
  require(!text.starts_with("<!") && !text.starts_with("<html"),
          "expected a model, found a web page; download the raw file");
}

const Importer& importer_for(const std::string& extension) {
  std::set<std::string> known = {".treadle"};
  for (const Importer& importer : importers()) {
    for (const std::string& read : importer.extensions) {
      if (read == extension) return importer;
      known.insert(read == "/" ? "a SavedModel folder" : read);
    }
  }
  fail("expected one of {}; found {}", joined(known),
       extension == "/" ? "a folder" : fmt::format("the extension '{}'", extension));
}

Model import_as(const std::string& extension, const std::string& path, const ImportOptions& options) {
  Model model = importer_for(lower_case(extension)).read(path, options);
  for (const auto& [name, shape] : options.shapes)
    require(find_port(model.input_names, name) >= 0, "--shape names '{}', but the inputs are: {}", name,
            joined(model.input_names));
  model.graph->erase_dead();
  model.graph->sweep();
  return model;
}

}  // namespace

Type ImportOptions::input_type(const std::string& name, const Type& declared) const {
  if (const Dims* shape = find_by_port(shapes, name)) {
    require(!declared.has_rank() || declared.rank() == std::ssize(*shape),
            "the input '{}' is {}, but --shape gives it rank {}", name, declared, shape->size());
    return {declared.dtype, *shape};
  }
  const Type* example = declared.has_rank() ? nullptr : find_by_port(examples, name);
  return example ? Type(declared.dtype, example->dims()) : declared;
}

ImporterRegistration::ImporterRegistration(Importer importer) { importers().push_back(std::move(importer)); }

Model import_model(const std::string& path, const ImportOptions& options) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  const auto file = is_folder ? nullptr : MappedFile::open(path);
  try {
    if (file) reject_stand_ins(file->bytes());
    return import_as(is_folder ? "/" : std::filesystem::path(path).extension().string(), path, options);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

Model import_bytes(std::string_view bytes, const std::string& format, const ImportOptions& options) {
  reject_stand_ins(bytes);
  return import_as("." + format, MemoryFile(bytes).path(), options);
}

}  // namespace treadle::core
