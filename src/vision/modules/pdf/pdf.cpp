// The PDF module: Poppler renders the pages, whether they hold scans or text.
#include <poppler.h>

#include <cmath>
#include <mutex>

#include "vision/media.h"

namespace treadle::core::vision {
namespace {

// 200 to the inch, which gives small print the height that readers take. A poster gets fewer.
constexpr double kPixelsPerPoint = 200.0 / 72, kMostPixels = 16e6, kLongestSide = 32000;

template <class Object>
using Owned = std::unique_ptr<Object, decltype(&g_object_unref)>;

class Pdf {
 public:
  explicit Pdf(std::string_view file) {
    g_autoptr(GBytes) bytes = g_bytes_new_static(file.data(), file.size());
    g_autoptr(GError) error = nullptr;
    document_.reset(poppler_document_new_from_bytes(bytes, nullptr, &error));
    require(!g_error_matches(error, POPPLER_ERROR, POPPLER_ERROR_ENCRYPTED), "the PDF needs a password");
    require(document_ && pages() > 0, "expected a PDF, found one that is damaged or cut off");
  }

  int pages() const { return poppler_document_get_n_pages(document_.get()); }

  Tensor render(int number) {
    const std::lock_guard lock(mutex_);
    const Owned<PopplerPage> page(poppler_document_get_page(document_.get(), number), g_object_unref);
    require(page != nullptr, "the page is damaged");
    double across = 0, down = 0;
    poppler_page_get_size(page.get(), &across, &down);
    require(across > 0 && down > 0 && std::isfinite(across * down), "the page has no size");
    const double scale =
        std::min({kPixelsPerPoint, std::sqrt(kMostPixels / (across * down)), kLongestSide / std::max(across, down)});
    const int width = std::max(static_cast<int>(across * scale), 1),
              height = std::max(static_cast<int>(down * scale), 1);

    std::vector<uint32_t> pixels(static_cast<size_t>(width) * height, 0xffffffff);
    cairo_surface_t* surface = cairo_image_surface_create_for_data(reinterpret_cast<unsigned char*>(pixels.data()),
                                                                   CAIRO_FORMAT_RGB24, width, height, 4 * width);
    cairo_t* canvas = cairo_create(surface);
    cairo_scale(canvas, width / across, height / down);
    poppler_page_render(page.get(), canvas);
    const cairo_status_t status = cairo_status(canvas);
    cairo_destroy(canvas);
    cairo_surface_finish(surface);
    cairo_surface_destroy(surface);
    require(status == CAIRO_STATUS_SUCCESS, "the page cannot be drawn: {}", cairo_status_to_string(status));

    Tensor image(DType::u8, {height, width, 3});
    auto* to = image.as<uint8_t>();
    for (const uint32_t pixel : pixels) {
      *to++ = pixel >> 16;
      *to++ = pixel >> 8;
      *to++ = pixel;
    }
    return image;
  }

 private:
  Owned<PopplerDocument> document_{nullptr, g_object_unref};
  std::mutex mutex_;  // a document draws one page at a time
};

Document open_pdf(std::string_view bytes) {
  const auto pdf = std::make_shared<Pdf>(bytes);
  return {pdf->pages(), [pdf](int64_t page) { return pdf->render(static_cast<int>(page)); }};
}

}  // namespace

extern "C" const OpenDocument treadle_open_pdf = open_pdf;

}  // namespace treadle::core::vision
