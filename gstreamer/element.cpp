// treadleinfer: the GObject, its properties and its place in a pipeline.
#include <gst/base/gstbasetransform.h>

#include <utility>

#include "analyser.h"
#include "treadle/format.h"

namespace treadle::gstreamer {
namespace {

enum Property : uint8_t {
  kConfigFile = 1,
  kModel,
  kSettings,
  kDevice,
  kProcessMode,
  kUniqueId,
  kPrint,
  kTrack,
  kSource,
  kPropertyCount
};

// GObject zeroes it, which leaves every property unset.
struct TreadleInfer {
  GstBaseTransform parent;
  GValue properties[kPropertyCount];
  Analyser* analyser;
};

struct TreadleInferClass {
  GstBaseTransformClass parent;
};

G_DEFINE_TYPE(TreadleInfer, treadle_infer, GST_TYPE_BASE_TRANSFORM)

TreadleInfer* cast(void* object) { return static_cast<TreadleInfer*>(object); }

// No exception may pass into GStreamer.
template <class Action>
bool guarded(GstBaseTransform* element, const Action& action) {
  try {
    action();
    return true;
  } catch (const std::exception& error) {
    GST_ELEMENT_ERROR(element, STREAM, FAILED, ("%s", error.what()), (nullptr));
    return false;
  }
}

// The properties go over the config file.
Config configure(const TreadleInfer& self) {
  const auto text = [&](Property property) {
    const char* value = g_value_get_string(&self.properties[property]);
    return std::string(value ? value : "");
  };
  Config config;
  if (!text(kConfigFile).empty()) config.read(text(kConfigFile));
  if (!text(kModel).empty()) {
    config.model = text(kModel);
    config.engine_file.clear();
  }
  if (const int mode = g_value_get_int(&self.properties[kProcessMode]); mode > 0) config.is_secondary = mode == 2;
  if (const int id = g_value_get_int(&self.properties[kUniqueId]); id > 0) config.id = id;
  config.options.device = utility::parse_device(text(kDevice));
  g_auto(GStrv) words = nullptr;
  utility::require(text(kSettings).empty() || g_shell_parse_argv(text(kSettings).c_str(), nullptr, &words, nullptr),
                   "settings: a quote is not closed");
  for (char** word = words; word && *word; ++word) {
    const std::string setting = *word;
    const size_t equals = setting.find('=');
    utility::require(equals != std::string::npos, "settings: expected KEY=VALUE, found '{}'", setting);
    config.settings[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return config;
}

// Takes over the results, and says whose they are.
void post(GstBaseTransform* element, GstStructure* results) {
  const char* source = g_value_get_string(&cast(element)->properties[kSource]);
  g_autofree char* stream = gst_pad_get_stream_id(element->sinkpad);
  gst_structure_set(results, "source", G_TYPE_STRING, source ? source : stream, nullptr);
  if (guint64 frame = 0;
      g_value_get_boolean(&cast(element)->properties[kPrint]) && gst_structure_get_uint64(results, "frame", &frame)) {
    fmt::print("{}{}{}\t{}\n", source ? source : "", source ? "#" : "", frame,
               gst_structure_get_string(results, "text"));
    std::fflush(stdout);
  }
  gst_element_post_message(GST_ELEMENT(element), gst_message_new_element(GST_OBJECT(element), results));
}

gboolean start(GstBaseTransform* element) {
  return guarded(element, [&] {
    Config config = configure(*cast(element));
    std::shared_ptr<SharedPipeline> pipeline = SharedPipeline::open(config);
    for (const std::string& warning : config.warnings) {
      GST_ELEMENT_WARNING(element, RESOURCE, SETTINGS, ("%s", warning.c_str()), (nullptr));
    }
    cast(element)->analyser =
        new Analyser(std::move(config), std::move(pipeline), g_value_get_boolean(&cast(element)->properties[kTrack]),
                     std::bind_front(post, element));
  });
}

gboolean stop(GstBaseTransform* element) {
  delete std::exchange(cast(element)->analyser, nullptr);
  return TRUE;
}

gboolean set_caps(GstBaseTransform* element, GstCaps* caps, GstCaps* /*out*/) {
  return guarded(element, [&] { cast(element)->analyser->set_format(caps); });
}

GstFlowReturn transform(GstBaseTransform* element, GstBuffer* buffer) {
  return guarded(element, [&] { cast(element)->analyser->analyse(buffer); }) ? GST_FLOW_OK : GST_FLOW_ERROR;
}

gboolean sink_event(GstBaseTransform* element, GstEvent* event) {
  const GstEventType type = GST_EVENT_TYPE(event);
  if (cast(element)->analyser &&
      (type == GST_EVENT_EOS || type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START))
    guarded(element, [&] { cast(element)->analyser->end_tracks(); });
  return GST_BASE_TRANSFORM_CLASS(treadle_infer_parent_class)->sink_event(element, event);
}

void treadle_infer_init(TreadleInfer* self) {
  guint count = 0;
  g_autofree GParamSpec** specs = g_object_class_list_properties(G_OBJECT_GET_CLASS(self), &count);
  for (GParamSpec* spec : std::span(specs, count))
    if (spec->owner_type == treadle_infer_get_type())
      g_param_value_set_default(spec, g_value_init(&self->properties[spec->param_id], spec->value_type));
}

void install_properties(GObjectClass* object) {
  object->set_property = [](GObject* self, guint id, const GValue* value, GParamSpec*) {
    g_value_copy(value, &cast(self)->properties[id]);
  };
  object->get_property = [](GObject* self, guint id, GValue* value, GParamSpec*) {
    g_value_copy(&cast(self)->properties[id], value);
  };
  object->finalize = [](GObject* self) {
    for (GValue& value : cast(self)->properties) g_value_unset(&value);
    G_OBJECT_CLASS(treadle_infer_parent_class)->finalize(self);
  };
  const auto flags = static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY);
  GParamSpec* specs[kPropertyCount] = {
      nullptr,
      g_param_spec_string("config-file-path", "Config file", "One of nvinfer's config files", nullptr, flags),
      g_param_spec_string("model", "Model", "A model or an engine file, in place of the config file's", nullptr, flags),
      g_param_spec_string("settings", "Settings", "Treadle's settings for images, as KEY=VALUE words", nullptr, flags),
      g_param_spec_string("device", "Device", "auto, cpu, cuda or reference", "auto", flags),
      g_param_spec_int("process-mode", "Process mode",
                       "1 for whole frames, 2 for upstream regions; 0 leaves it to the config file", 0, 2, 0, flags),
      g_param_spec_int("unique-id", "Unique id", "Marks this element's results; 0 leaves it to the config file", 0,
                       G_MAXINT, 0, flags),
      g_param_spec_boolean("print", "Print", "Print each frame's number and text on standard output", FALSE, flags),
      g_param_spec_boolean("track", "Track", "Follow the boxes that it finds, and give each a track-id", FALSE, flags),
      g_param_spec_string("source", "Source", "Names the source in its results, in place of the stream's id", nullptr,
                          flags),
  };
  g_object_class_install_properties(object, kPropertyCount, specs);
}

void treadle_infer_class_init(TreadleInferClass* type) {
  install_properties(G_OBJECT_CLASS(type));
  GstElementClass* element = GST_ELEMENT_CLASS(type);
  gst_element_class_set_static_metadata(element, "Treadle inference", "Filter/Analyzer/Video",
                                        "Finds objects, classes and text, and attaches them as regions of interest",
                                        "The Treadle project");
  g_autoptr(GstCaps) caps = gst_video_make_raw_caps(nullptr, 0);
  gst_element_class_add_pad_template(element, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(element, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  type->parent.start = start;
  type->parent.stop = stop;
  type->parent.set_caps = set_caps;
  type->parent.sink_event = sink_event;
  type->parent.transform_ip = transform;
}

gboolean register_element(GstPlugin* plugin) {
  return gst_element_register(plugin, "treadleinfer", GST_RANK_NONE, treadle_infer_get_type());
}

}  // namespace
}  // namespace treadle::gstreamer

#define PACKAGE "treadle"
GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, treadle, "Inference with Treadle",
                  treadle::gstreamer::register_element, TREADLE_VERSION, GST_LICENSE_UNKNOWN, "Treadle", "Treadle")
