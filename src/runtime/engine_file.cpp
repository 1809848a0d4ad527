#include "runtime/engine_file.h"

#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "base/file.h"
#include "runtime/engine_codec.h"

namespace treadle::core {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

constexpr std::string_view kMagic("TREADLE\0", 8);
constexpr uint32_t kFormatVersion = 1;

struct Header {
  char magic[8];
  uint32_t version, section_count;
  uint64_t file_size;
};

struct Section {
  enum Kind : uint32_t { kGraph, kNotes, kWeights, kKnownKinds };
  uint32_t kind, is_required;
  uint64_t offset, size;
};

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T read(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

using Sink = std::function<void(std::string_view)>;

// Pads every part to the alignment, and ends the file with the checksum of them all.
class Writer {
 public:
  explicit Writer(Sink sink) : sink_(std::move(sink)) { XXH3_64bits_reset(hash_.get()); }

  void add_part(std::string_view bytes) {
    static constexpr char kZeros[kEngineAlignment] = {};
    for (const std::string_view piece : {bytes, std::string_view(kZeros, aligned_size(bytes.size()) - bytes.size())}) {
      sink_(piece);
      XXH3_64bits_update(hash_.get(), piece.data(), piece.size());
    }
  }

  void finish() { sink_(bytes_of(XXH3_64bits_digest(hash_.get()))); }

 private:
  Sink sink_;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_{XXH3_createState(), XXH3_freeState};
};

Header verified_header(std::string_view bytes) {
  require(kMagic.starts_with(bytes.substr(0, kMagic.size())),
          "expected an engine file, which starts with \"TREADLE\", found something else");
  require(bytes.size() >= sizeof(Header) + sizeof(uint64_t),
          "the engine file is cut off: expected at least {} bytes, found {}", sizeof(Header) + sizeof(uint64_t),
          bytes.size());
  const auto header = read<Header>(bytes, 0);
  require(header.version >= 1 && header.version <= kFormatVersion,
          "expected format version {} or lower, found {}: the file is damaged, or needs a later release of Treadle",
          kFormatVersion, header.version);
  require(header.file_size == bytes.size(), "the engine file is {}: expected {} bytes, found {}",
          bytes.size() < header.file_size ? "cut off" : "too long", header.file_size, bytes.size());
  const size_t end = bytes.size() - sizeof(uint64_t);
  const uint64_t expected = read<uint64_t>(bytes, end), found = engine_checksum(bytes.substr(0, end));
  require(found == expected,
          "the engine file has been altered: expected the checksum {:016x}, found {:016x}; build it again", expected,
          found);
  return header;
}

void write_engine(const Model& model, const Sink& sink) {
  const EncodedModel encoded = encode_model(model);
  size_t weight_bytes = 0;
  for (const Tensor& tensor : encoded.weights) weight_bytes += aligned_size(tensor.bytes());
  std::array sections{Section{Section::kGraph, 1, 0, encoded.graph.size()},
                      Section{Section::kNotes, 0, 0, encoded.notes.size()},
                      Section{Section::kWeights, 1, 0, weight_bytes}};
  size_t offset = aligned_size(sizeof(Header) + sizeof sections);
  for (Section& section : sections) {
    section.offset = offset;
    offset += aligned_size(section.size);
  }
  Header header{{}, kFormatVersion, sections.size(), offset + sizeof(uint64_t)};
  kMagic.copy(header.magic, sizeof header.magic);

  Writer writer(sink);
  writer.add_part(std::string(bytes_of(header)).append(bytes_of(sections)));
  writer.add_part(encoded.graph);
  writer.add_part(encoded.notes);
  for (const Tensor& tensor : encoded.weights) writer.add_part({tensor.as<char>(), tensor.bytes()});
  writer.finish();
}

}  // namespace

uint64_t engine_checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

void save_engine_file(const Model& model, const std::string& path) {
  AtomicFile file(path);
  write_engine(model, [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

std::string engine_file_bytes(const Model& model) {
  std::string bytes;
  write_engine(model, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Model parse_engine_file(std::string_view bytes, const std::shared_ptr<const void>& owner) {
  const Header header = verified_header(bytes);
  require(header.section_count <= (bytes.size() - sizeof header) / sizeof(Section),
          "its table of sections is too long for it");
  std::array<std::string_view, Section::kKnownKinds> contents;
  for (size_t i = 0; i < header.section_count; ++i) {
    const auto section = read<Section>(bytes, sizeof header + i * sizeof(Section));
    require(section.offset % kEngineAlignment == 0 && section.offset <= bytes.size() &&
                section.size <= bytes.size() - section.offset,
            "section {} lies outside the file", i);
    if (section.kind < contents.size())
      contents[section.kind] = bytes.substr(section.offset, section.size);
    else
      require(section.is_required == 0, "a section of kind {} needs a later release of Treadle", section.kind);
  }
  return decode_model(contents[Section::kGraph], contents[Section::kNotes], contents[Section::kWeights], owner);
}

Model load_engine_file(const std::string& path) {
  const FileCopy file = FileCopy::read(path);
  try {
    return parse_engine_file(file.bytes, file.owner);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

bool starts_as_engine(std::string_view bytes) { return bytes.starts_with(kMagic); }

bool is_engine_file(const std::string& path) {
  try {
    return starts_as_engine(MappedFile::open(path)->bytes());
  } catch (const Error&) {
    return false;
  }
}

}  // namespace treadle::core
