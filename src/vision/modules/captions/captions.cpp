// The captions module: Pango shapes text in any script, with whichever installed font has each character.
#include <pango/pangocairo.h>

#include <mutex>

#include "base/log.h"
#include "vision/media.h"

namespace treadle::core::vision {
namespace {

constexpr int kWidestCaption = 32000;  // Cairo's limit

Tensor render(const std::string& text, double size) {
  PangoContext* context = pango_font_map_create_context(pango_cairo_font_map_get_default());
  const std::unique_ptr<PangoLayout, decltype(&g_object_unref)> owner(pango_layout_new(context), g_object_unref);
  g_object_unref(context);
  PangoLayout* layout = owner.get();
  PangoFontDescription* font = pango_font_description_from_string("sans");
  pango_font_description_set_absolute_size(font, size * PANGO_SCALE);
  pango_layout_set_font_description(layout, font);
  pango_font_description_free(font);
  pango_layout_set_single_paragraph_mode(layout, TRUE);
  g_autofree char* valid = g_utf8_make_valid(text.c_str(), -1);
  pango_layout_set_text(layout, valid, -1);
  if (static std::once_flag once; pango_layout_get_unknown_glyphs_count(layout) > 0)
    std::call_once(once, notice, "no font has some of the captions' characters; install fonts-noto or fonts-noto-cjk");

  int width = 0, height = 0;
  pango_layout_get_pixel_size(layout, &width, &height);
  width = std::clamp(width, 1, kWidestCaption);
  height = std::clamp(height, 1, kWidestCaption);
  // Cairo wants rows of a multiple of 4 bytes.
  Tensor coverage(DType::u8, {height, cairo_format_stride_for_width(CAIRO_FORMAT_A8, width), 1});
  cairo_surface_t* surface = cairo_image_surface_create_for_data(coverage.as<uint8_t>(), CAIRO_FORMAT_A8, width, height,
                                                                 static_cast<int>(coverage.shape[1]));
  cairo_t* canvas = cairo_create(surface);
  pango_cairo_show_layout(canvas, layout);
  cairo_destroy(canvas);
  cairo_surface_finish(surface);
  cairo_surface_destroy(surface);
  return coverage;
}

}  // namespace

extern "C" const auto treadle_render_caption = &render;

}  // namespace treadle::core::vision
