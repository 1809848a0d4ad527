#include "images.h"
#include "treadle/video.h"

namespace treadle::python {
namespace {

// For one thread at a time, which lets go of the GIL meanwhile.
template <class Object>
struct Guarded {
  template <class Action>
  auto use(const Action& action) {
    const Exclusive exclusive(is_busy);
    return without_gil(action);
  }

  Object object;
  bool is_busy = false;
};
using PythonPipeline = Guarded<Pipeline>;
using PythonWriter = Guarded<VideoWriter>;

template <class Result>
using Consumer = nb::typed<nb::callable, void(Result)>;

template <class Result>
std::function<void(const Result&)> calling(const Consumer<Result>& consume) {
  return [&consume](const Result& result) {
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      call(consume, Result(result));
    });
  };
}

void make_pipeline(PythonPipeline* self, nb::handle first, nb::handle second, const nb::args& later) {
  std::vector<Engine> stages{engine_of(first)};
  if (!second.is_none()) stages.push_back(engine_of(second));
  for (const nb::handle stage : later) stages.push_back(engine_of(stage));
  new (self) PythonPipeline{Pipeline(stages)};
}

void bind_results(nb::module_& module) {
  nb::class_<Frame>(module, "Frame", "An image of a file or a video, with what was found in it or why that failed.")
      .def_ro("path", &Frame::path)
      .def_ro("index", &Frame::index)
      .def_ro("picture", &Frame::picture)
      .def_ro("findings", &Frame::findings)
      .def_ro("error", &Frame::error)
      .def_ro("page", &Frame::page, "From 1, in a PDF or a TIFF of several pages.")
      .def_ro("seconds", &Frame::seconds, "From a video's start.")
      .def_ro("source", &Frame::source, "Which of the given paths it came from.");

  nb::class_<Track>(module, "Track", "An object that was followed until it left.")
      .def_ro("finding", &Track::finding, "As it was last seen, with the parts that won the vote.")
      .def_ro("first_frame", &Track::first_frame)
      .def_ro("last_frame", &Track::last_frame)
      .def_ro("path", &Track::path)
      .def_ro("source", &Track::source);
}

void bind_writer(nb::module_& module) {
  const auto close = [](PythonWriter& self) { self.use([&] { self.object.close(); }); };
  nb::class_<PythonWriter>(module, "VideoWriter",
                           "Encodes images as .webm, .mkv, .avi or .mp4. The file appears whole, when it is closed.")
      .def(
          "__init__", [](PythonWriter* self, const Path& path) { new (self) PythonWriter{VideoWriter(path)}; },
          "path"_a)
      .def(
          "write",
          [](PythonWriter& self, const Image& image, std::optional<double> seconds) {
            self.use([&] { self.object.write(to_image(image), seconds); });
          },
          "picture"_a, "seconds"_a = nb::none())
      .def("close", close)
      .def(
          "__enter__", [](PythonWriter& self) { return &self; }, nb::rv_policy::reference)
      .def(
          "__exit__",
          [close](PythonWriter& self, const nb::args& raised) {
            if (raised.empty() || raised[0].is_none()) close(self);
          },
          nb::sig("def __exit__(self, *raised: object) -> None"));
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  bind_results(module);
  bind_writer(module);
  nb::class_<PythonPipeline>(
      module, "Pipeline",
      "Stages of preprocessing, an engine and a parser, each on the boxes before it. One thread at a time.")
      .def("__init__", make_pipeline, "first"_a, "second"_a = nb::none(), "later"_a,
           nb::sig("def __init__(self, first: Engine, second: Engine | None = None, *later: Engine) -> None"))
      .def(
          "run",
          [](PythonPipeline& self, const Image& image) {
            return self.use([&] { return self.object.run(to_image(image)); });
          },
          "picture"_a, "On a file, or on uint8 pixels in RGB or grey.")
      .def(
          "run_regions",
          [](PythonPipeline& self, const Image& image, const std::vector<Box>& boxes) {
            std::vector<Corners> regions;
            for (const Box& box : boxes) regions.push_back(to_corners(box));
            return self.use([&] { return self.object.run(to_image(image), regions); });
          },
          "picture"_a, "regions"_a)
      .def(
          "run_many",
          [](PythonPipeline& self, const std::vector<Image>& images) {
            return self.use([&] {
              std::vector<Region> regions;
              for (const Image& image : images) regions.push_back({to_image(image)});
              return self.object.run_many(regions);
            });
          },
          "pictures"_a, "As run() on each, in batches.")
      .def(
          "run_files",
          [](PythonPipeline& self, const std::vector<Path>& paths, const Consumer<Frame>& consume) {
            self.use([&] { self.object.run_files({paths.begin(), paths.end()}, calling<Frame>(consume)); });
          },
          "paths"_a, "consume"_a, "Calls consume(frame) for each image of these files, folders and videos, in order.")
      .def(
          "run_sources",
          [](PythonPipeline& self, const std::vector<Path>& paths, const Consumer<Frame>& consume,
             const std::optional<Consumer<Track>>& conclude) {
            self.use([&] {
              self.object.run_sources({paths.begin(), paths.end()}, calling<Frame>(consume),
                                      conclude ? calling<Track>(*conclude) : nullptr);
            });
          },
          "paths"_a, "consume"_a, "conclude"_a = nb::none(),
          "The same, side by side. With conclude, boxes are tracked, and it gets each object once it has left.");
}

}  // namespace treadle::python
