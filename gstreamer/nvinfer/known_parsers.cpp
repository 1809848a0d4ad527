#include "keys.h"

namespace treadle::gstreamer::nvinfer {

const std::map<std::string, Settings>& known_parsers() {
  // DeepStream-Yolo's exports have had several layouts under one name, so there the outputs choose the parser.
  static const Settings yolo{{"box-units", "pixels"}};
  static const Settings ssd{{"parser", "rows"}, {"row-order", "image,class,score,box"}, {"box-units", "fractions"}};
  static const Settings mask_rcnn{
      {"parser", "rows"}, {"row-order", "box,class,score"}, {"box-order", "yxyx"}, {"box-units", "pixels"}};
  static const Settings segments{{"parser", "segments"}};
  static const auto lists = [](const char* order, const char* units) {
    return Settings{{"parser", "lists"}, {"box-order", order}, {"box-units", units}};
  };
  static const std::map<std::string, Settings> all{
      {"NvDsInferParseYolo", yolo},
      {"NvDsInferParseYoloCuda", yolo},
      {"NvDsInferParseYoloE", yolo},
      {"NvDsInferParseYoloECuda", yolo},
      {"NvDsInferParseCustomResnet", {{"parser", "detectnet"}}},
      {"NvDsInferParseCustomSSD", ssd},
      {"NvDsInferParseCustomNMSTLT", ssd},
      {"NvDsInferParseCustomTfSSD", lists("yxyx", "fractions")},
      {"NvDsInferParseCustomBatchedNMSTLT", lists("xyxy", "fractions")},
      {"NvDsInferParseCustomBatchedYoloV5NMSTLT", lists("xyxy", "pixels")},
      {"NvDsInferParseCustomEfficientDetTAO", lists("yxyx", "pixels")},
      {"NvDsInferParseCustomMask2Former", lists("xyxy", "pixels")},
      {"NvDsInferParseCustomDDETRTAO",
       {{"parser", "detr"}, {"activation", "sigmoid"}, {"background", "first"}, {"limit", "200"}}},
      {"NvDsInferParseCustomMrcnnTLT", mask_rcnn},
      {"NvDsInferParseCustomMrcnnTLTV2", mask_rcnn},
      {"NvDsInferParseCustomPeopleSemSegNet", segments},
      {"NvDsInferParseCustomSegformerTAO", segments},
      {"NvDsInferParseCustomSegformerTAO2", segments},
      {"NvDsInferClassiferParseCustomSoftmax", {{"parser", "classes"}}},
      {"NvDsInferParseCustomNVPlate", {{"parser", "indices"}, {"blank", "last"}}},
  };
  return all;
}

}  // namespace treadle::gstreamer::nvinfer
