#include "shapes.h"

namespace treadle::gstreamer {
namespace {

template <class T>
void set_array(GstStructure* fields, const std::string& name, const std::vector<T>& numbers, GType type,
               void (*set)(GValue*, T)) {
  GValue array = G_VALUE_INIT;
  g_value_init(&array, GST_TYPE_ARRAY);
  for (const T number : numbers) {
    GValue item = G_VALUE_INIT;
    set(g_value_init(&item, type), number);
    gst_value_array_append_and_take_value(&array, &item);
  }
  gst_structure_take_value(fields, name.c_str(), &array);
}

void set_tensor(GstStructure* fields, const std::string& name, const Tensor& tensor) {
  g_autoptr(GBytes) bytes = g_bytes_new(tensor.data(), tensor.bytes());
  gst_structure_set(fields, name.c_str(), G_TYPE_BYTES, bytes, nullptr);
  set_array(fields, name + "-shape", std::vector<int>(tensor.shape().begin(), tensor.shape().end()), G_TYPE_INT,
            g_value_set_int);
}

}  // namespace

void add_shapes(GstStructure* fields, const Finding& finding) {
  std::vector<float> numbers;
  for (const Keypoint& keypoint : finding.keypoints)
    numbers.insert(numbers.end(), {keypoint.x, keypoint.y, keypoint.score});
  if (!numbers.empty()) set_array(fields, "keypoints", numbers, G_TYPE_FLOAT, g_value_set_float);
  if (finding.mask) set_tensor(fields, "mask", *finding.mask);
  if (!finding.values) return;
  set_tensor(fields, "values", *finding.values);
  gst_structure_set(fields, "values-type", G_TYPE_STRING, to_string(finding.values->dtype()).c_str(), nullptr);
}

}  // namespace treadle::gstreamer
