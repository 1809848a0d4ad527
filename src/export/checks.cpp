// ONNX's own ops make these checks.
#include "export/writer.h"

namespace treadle::core::onnx {
namespace {

const ExporterRegistration kExporters{
    {"CheckLengths CheckDivisor", [](Writer& w, Builder&, Node& node) { return Texts{w(node.input(0))}; }}};

}  // namespace
}  // namespace treadle::core::onnx
