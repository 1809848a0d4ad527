// Options, building and ports.
#include "c/boundary.h"
#include "treadle/memory.h"
#include "treadle/parameters.h"
#include "treadle/version.h"

namespace treadle::c {

// Ports as C reads them. They point into the engine.
class Ports {
 public:
  explicit Ports(const std::vector<Port>& ports) : shapes_(ports.size()) {
    for (const auto& [name, type] : ports) {
      Shape& shape = shapes_[views_.size()];
      for (const Size& size : type.shape.value_or(Sizes())) shape.push_back(size.value().value_or(-1));
      const auto rank = static_cast<int32_t>(type.shape ? std::ssize(shape) : -1);
      views_.push_back({name.c_str(), static_cast<int32_t>(type.dtype), rank, shape.data()});
    }
  }

  const std::vector<treadle_port>& views() const { return views_; }

 private:
  std::vector<Shape> shapes_;
  std::vector<treadle_port> views_;
};

}  // namespace treadle::c

using namespace treadle;
using namespace treadle::c;

struct treadle_options : Handle<Kind::options> {
  Parameters parameters;
};

struct treadle_engine : Handle<Kind::engine> {
  explicit treadle_engine(Engine built) : engine(std::move(built)) {}

  Engine engine;
  Ports inputs{engine.inputs()}, outputs{engine.outputs()};
};

const Engine& c::engine_of(const treadle_engine* engine, const char* argument) {
  return handle(engine, argument).engine;
}

namespace {

template <class Build>
treadle_error* make_engine(const treadle_options* options, treadle_engine** engine, const Build& build) {
  return guarded([&] {
    treadle_engine*& made = result(engine, "engine");
    const Parameters parameters = options ? handle(options, "options").parameters : Parameters();
    made = new treadle_engine(with_settings(build(parameters), parameters.settings));
  });
}

std::string_view bytes_of(const void* bytes, size_t size) {
  return {given(static_cast<const char*>(bytes), "bytes"), size};
}

// A cut that was ignored would run another model than the one asked for.
const Options& uncut(const Parameters& parameters) {
  const Cut& cut = parameters.cut;
  if (!cut.inputs.empty() || !cut.outputs.empty() || !cut.shapes.empty())
    refuse("options", "has inputs, outputs or shapes; treadle_build takes those, also for an engine file");
  return parameters.options;
}

treadle_error* list_ports(const treadle_engine* engine, Ports treadle_engine::* side, const treadle_port** ports,
                          size_t* count) {
  return guarded([&] {
    result(ports, "ports");
    result(count, "count");
    const std::vector<treadle_port>& views = (handle(engine, "engine").*side).views();
    *ports = views.data();
    *count = views.size();
  });
}

}  // namespace

const char* treadle_version() { return version(); }

treadle_error* treadle_options_create(treadle_options** options) {
  return guarded([&] {
    treadle_options*& made = result(options, "options");
    made = new treadle_options();
  });
}

treadle_error* treadle_options_set(treadle_options* options, const char* key, const char* value) {
  return guarded([&] { handle(options, "options").parameters.set(given(key, "key"), given(value, "value")); });
}

void treadle_options_free(treadle_options* options) { release(options); }

treadle_error* treadle_build(const char* path, const treadle_options* options, treadle_engine** engine) {
  return make_engine(options, engine,
                     [&](const Parameters& p) { return build(given(path, "path"), p.options, p.cut); });
}

treadle_error* treadle_build_from_memory(const void* bytes, size_t size, const char* format,
                                         const treadle_options* options, treadle_engine** engine) {
  return make_engine(options, engine, [&](const Parameters& p) {
    return build_from_memory(bytes_of(bytes, size), given(format, "format"), p.options, p.cut);
  });
}

treadle_error* treadle_load(const char* path, const treadle_options* options, treadle_engine** engine) {
  return make_engine(options, engine, [&](const Parameters& p) { return load(given(path, "path"), uncut(p)); });
}

treadle_error* treadle_load_from_memory(const void* bytes, size_t size, const treadle_options* options,
                                        treadle_engine** engine) {
  return make_engine(options, engine,
                     [&](const Parameters& p) { return load_from_memory(bytes_of(bytes, size), uncut(p)); });
}

treadle_error* treadle_engine_save(const treadle_engine* engine, const char* path) {
  return guarded([&] { engine_of(engine, "engine").save(given(path, "path")); });
}

void treadle_engine_free(treadle_engine* engine) { release(engine); }

treadle_error* treadle_engine_inputs(const treadle_engine* engine, const treadle_port** ports, size_t* count) {
  return list_ports(engine, &treadle_engine::inputs, ports, count);
}

treadle_error* treadle_engine_outputs(const treadle_engine* engine, const treadle_port** ports, size_t* count) {
  return list_ports(engine, &treadle_engine::outputs, ports, count);
}

treadle_error* treadle_engine_place(const treadle_engine* engine, int32_t* place) {
  return guarded([&] {
    result(place, "place");
    *place = engine_of(engine, "engine").device() == Device::cuda ? TREADLE_GPU : TREADLE_HOST;
  });
}
