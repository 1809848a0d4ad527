#pragma once

#include <array>

#include "treadle/engine.h"

// An image is a uint8 Tensor on the host: [height, width, 3] in RGB, or [height, width, 1] in grey.
namespace treadle {

// PNG, JPEG (turned as its EXIF says), TIFF, BMP, WebP or PDF, as RGB. Throws if the file has several pages.
Tensor read_picture(const std::string& path);
// As PNG.
void write_picture(const std::string& path, const Tensor& image);

// In pixels, from the image's top left corner.
struct Point {
  float x = 0, y = 0;
};
// Clockwise, from the top left of what it holds.
using Corners = std::array<Point, 4>;

// A joint of a body, or the like. The score is 1 if the model gives none.
struct Keypoint {
  float x = 0, y = 0, score = 1;
};

// A line of text, a class or an object.
struct Finding {
  std::string text;  // what was read, or the class's label
  int class_id = -1;
  float score = 1;
  std::optional<Corners> box;  // absent if it is about the whole image
  // What later stages found inside the box, in the same coordinates.
  std::vector<Finding> parts;
  std::vector<Keypoint> keypoints;
  // uint8 [height, width], 1 on the object and 0 off it. It is stretched over the box, and has the model's resolution.
  std::optional<Tensor> mask;
  int64_t track = -1;            // if a tracker follows it, the same in every frame
  std::optional<Tensor> values;  // of the parser "tensors": the output that `text` names
};
using Findings = std::vector<Finding>;

// How images become a model's input and its outputs become findings, by the keys of docs/guides/images.md.
using Settings = std::map<std::string, std::string>;

// A model's answer for one image.
struct ParserInput {
  // Whole, on the host and in the model's order.
  std::span<const Tensor> outputs;
  std::span<const Port> ports;
  // Of the model's input, in whose pixels the parser gives its boxes.
  int64_t width, height;
  const Settings& settings;
};
using Parser = std::function<Findings(const ParserInput&)>;

// For the setting "parser". It may be called from several threads at once. Throws on a second of the same name.
void register_parser(const std::string& name, Parser parser);

// The engine with these settings added to its own, and the files that they name read in, so that saving it saves all.
Engine with_settings(const Engine& engine, const Settings& settings);

// An image of a file, a folder, a document or a video, with what was found in it.
struct Frame {
  std::string path;
  std::optional<int64_t> index;  // in a video, from 0
  Tensor picture;
  Findings findings;
  std::string error;              // why it could not be read or run, if so
  std::optional<int64_t> page;    // in a PDF, or a TIFF of several pages, from 1
  std::optional<double> seconds;  // from the video's start
  int64_t source = 0;             // which of the given paths it came from
};

// Its path, with its page or its number in a video.
std::string name_of(const Frame& frame);

// An object that a tracker has followed until it left.
struct Track {
  Finding finding;  // as it was last seen, with the parts that won the vote
  int64_t first_frame = 0, last_frame = 0;
  std::string path;
  int64_t source = 0;
};

enum class YuvMatrix : uint8_t { bt601, bt709 };

// An image, or the part of it in a box.
struct Region {
  Tensor image;
  std::optional<Corners> box;
  // If set, `image` is a frame of NV12 in video's limited range: uint8 [height * 3 / 2, width], with even sizes.
  std::optional<YuvMatrix> nv12;
};

// Stages of preprocessing, an engine and a parser. The first looks at the image, and each later one at the boxes of
// the last stage before it that finds boxes. Any number of threads may use it at once.
class Pipeline {
 public:
  explicit Pipeline(const Engine& first, const std::optional<Engine>& second = {});
  explicit Pipeline(const std::vector<Engine>& stages);
  Pipeline(Pipeline&&) noexcept;
  Pipeline& operator=(Pipeline&&) noexcept;
  ~Pipeline();

  Findings run(const Tensor& image);
  // For each of the regions instead.
  std::vector<Findings> run(const Tensor& image, std::span<const Corners> regions);
  // For regions of any images, which share the engines' calls.
  std::vector<Findings> run_many(std::span<const Region> regions);
  // Images, documents, folders and videos, decoded and run on all threads. `consume` gets them in order, on the
  // calling thread. A bad one stops nothing.
  void run_files(const std::vector<std::string>& paths, const std::function<void(const Frame&)>& consume);
  // The same, but side by side: a batch is the next frame of each source, and leaves out a stream that has none ready.
  // With `conclude`, each source has a Tracker, and every object is given to it once, when it has left.
  void run_sources(const std::vector<std::string>& paths, const std::function<void(const Frame&)>& consume,
                   const std::function<void(const Track&)>& conclude = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// An RGB copy of the image with the findings on it.
Tensor draw(const Tensor& image, const Findings& findings);

}  // namespace treadle
