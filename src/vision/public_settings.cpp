// What treadle/settings.h and treadle/image.h declare.
#include "api/compiled.h"
#include "treadle/image.h"
#include "treadle/settings.h"
#include "vision/media.h"
#include "vision/parser.h"

namespace treadle {

std::vector<SettingInfo> known_settings() {
  std::vector<SettingInfo> known;
  for (const core::vision::SettingKey& key : core::vision::setting_keys())
    known.push_back({key.name, key.form, key.help});
  return known;
}

void validate_setting(const std::string& key, const std::string& value) { core::vision::check_setting(key, value); }

const Settings& settings_of(const Engine& engine) { return api::Access::settings(engine); }

Tensor decode_image(std::string_view bytes) {
  return api::to_public(core::vision::only_page(core::vision::document_in(bytes)));
}

void check_image(const Tensor& image) { core::vision::image_view(image); }

}  // namespace treadle
