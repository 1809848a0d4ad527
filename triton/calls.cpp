// Requests that stand alone: tensors, which are gathered, and encoded images.
#include <algorithm>

#include "handler.h"
#include "treadle/findings_json.h"
#include "treadle/image.h"

namespace treadle::triton {
namespace {

// cudaStreamPerThread. On the default stream, instances would wait for each other.
auto* const kThreadsOwnStream = reinterpret_cast<CUstream_st*>(0x2);

class CallHandler : public Handler {
 public:
  explicit CallHandler(const ServedModel::Engines& engines) : engines_(engines), context_(engines.first.context()) {}

  void answer(const Requests& requests) override {
    std::vector<Request*> callers;
    std::vector<std::vector<Tensor>> calls;
    for (const auto& request : requests) {
      request->attempt([&] {
        if (request->has(kEncodedImages)) return find_in_images(*request);
        calls.push_back(request->tensors(engines_.first));
        callers.push_back(request.get());
      });
    }
    if (calls.size() == 1) callers[0]->attempt([&] { run_alone(*callers[0], calls[0]); });
    if (calls.size() <= 1) return;
    std::vector<std::string> errors;
    const std::vector<std::vector<Tensor>> results = context_.run_many(calls, &errors);
    for (size_t i = 0; i < callers.size(); ++i) {
      callers[i]->attempt([&] {
        if (!errors[i].empty()) throw Error(errors[i]);
        callers[i]->reply(engines_.first, results[i]);
      });
    }
  }

 private:
  void run_alone(Request& request, const std::vector<Tensor>& inputs) {
    const auto compute = [&](std::span<const Tensor> outputs) {
      context_.enqueue(inputs, outputs, kThreadsOwnStream);
      context_.wait();
    };
    const bool is_on_gpu = std::ranges::count(inputs, Place::gpu, &Tensor::place) > 0;
    const auto shapes = is_on_gpu && engines_.first.device() == Device::cuda ? output_shapes(inputs) : std::nullopt;
    if (!shapes || !request.reply_in_place(engines_.first, *shapes, compute))
      request.reply(engines_.first, context_.run(inputs));
  }

  std::optional<std::vector<Shape>> output_shapes(const std::vector<Tensor>& inputs) const {
    std::vector<Shape> shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    try {
      return context_.output_shapes(shapes);
    } catch (const Error&) {  // they depend on the data, or the run will say what is wrong
      return std::nullopt;
    }
  }

  void find_in_images(Request& request) {
    require(request.input_count() == 1, "expected either '{}' or the model's own inputs, found both", kEncodedImages);
    if (!pipeline_) pipeline_.emplace(engines_.first, engines_.second);
    std::vector<std::string> findings;
    for (const std::string& file : request.strings(kEncodedImages)) {
      try {
        findings.push_back(to_json(pipeline_->run(decode_image(file))));
      } catch (const Error& error) {
        fail("image {}: {}", findings.size(), error.what());
      }
    }
    request.reply(kFindings, findings);
  }

  const ServedModel::Engines& engines_;
  Context context_;
  std::optional<Pipeline> pipeline_;
};

}  // namespace

std::unique_ptr<Handler> make_call_handler(const ServedModel::Engines& engines) {
  return std::make_unique<CallHandler>(engines);
}

}  // namespace treadle::triton
