// Contexts and streams.
#include "c/boundary.h"

using namespace treadle;
using namespace treadle::c;

struct treadle_context : Handle<Kind::context> {
  explicit treadle_context(const Engine& engine) : context(engine.context()) {}

  std::span<const Tensor> take(const treadle_tensor* tensors, size_t count) {
    return inputs.take(tensors, count, "inputs", outputs);
  }

  Context context;
  Arguments inputs, targets;
  Results outputs;
};

struct treadle_stream : Handle<Kind::stream> {
  explicit treadle_stream(Stream made) : stream(std::move(made)) {}

  Stream stream;
  Arguments inputs;
  Results outputs;
};

treadle_error* treadle_context_create(const treadle_engine* engine, treadle_context** context) {
  return guarded([&] {
    result(context, "context");
    *context = new treadle_context(engine_of(engine, "engine"));
  });
}

treadle_error* treadle_run(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                           const treadle_tensor** outputs) {
  return guarded([&] {
    result(outputs, "outputs");
    treadle_context& own = handle(context, "context");
    *outputs = own.outputs.show(own.context.run(own.take(inputs, input_count)));
  });
}

treadle_error* treadle_run_into(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                                const treadle_tensor* outputs, size_t output_count) {
  return guarded([&] {
    treadle_context& own = handle(context, "context");
    own.context.run(own.take(inputs, input_count), own.targets.take(outputs, output_count, "outputs"));
  });
}

treadle_error* treadle_enqueue(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                               const treadle_tensor* outputs, size_t output_count, void* cuda_stream) {
  return guarded([&] {
    treadle_context& own = handle(context, "context");
    own.context.enqueue(own.take(inputs, input_count), own.targets.take(outputs, output_count, "outputs"),
                        static_cast<CUstream_st*>(cuda_stream));
  });
}

treadle_error* treadle_wait(treadle_context* context) {
  return guarded([&] { handle(context, "context").context.wait(); });
}

treadle_error* treadle_run_many(treadle_context* context, const treadle_tensor* inputs, size_t input_count,
                                size_t call_count, const treadle_tensor** outputs) {
  return guarded([&] {
    result(outputs, "outputs");
    treadle_context& own = handle(context, "context");
    std::vector<std::vector<Tensor>> calls;
    for (size_t i = 0; i < call_count; ++i) {
      const std::span<const Tensor> call = own.take(inputs ? inputs + i * input_count : nullptr, input_count);
      calls.emplace_back(call.begin(), call.end());
    }
    std::vector<Tensor> results;
    for (const std::vector<Tensor>& each : own.context.run_many(calls))
      results.insert(results.end(), each.begin(), each.end());
    *outputs = own.outputs.show(results);
  });
}

void treadle_context_free(treadle_context* context) { release(context); }

treadle_error* treadle_stream_create(const treadle_engine* engine, const char* const* tied_inputs,
                                     const char* const* tied_outputs, size_t tie_count, treadle_stream** stream) {
  return guarded([&] {
    result(stream, "stream");
    const std::span to = given(tied_inputs, tie_count, "tied_inputs"),
                    from = given(tied_outputs, tie_count, "tied_outputs");
    std::map<std::string, std::string> ties;
    for (size_t i = 0; i < tie_count; ++i) ties.emplace(given(to[i], "tied_inputs"), given(from[i], "tied_outputs"));
    *stream = new treadle_stream(engine_of(engine, "engine").stream(ties));
  });
}

namespace {

// `call` gets the ids only if there are any.
template <class Call>
treadle_error* step(treadle_stream* stream, const treadle_tensor* inputs, size_t input_count, const int64_t* ids,
                    size_t id_count, const treadle_tensor** outputs, const Call& call) {
  return guarded([&] {
    result(outputs, "outputs");
    treadle_stream& own = handle(stream, "stream");
    const std::span<const Tensor> tensors = own.inputs.take(inputs, input_count, "inputs", own.outputs);
    const Stream::Ids rows = given(ids, id_count, "ids");
    const std::span<const Tensor> results = ids ? call(own.stream, tensors, rows) : call(own.stream, tensors);
    *outputs = results.empty() ? nullptr : own.outputs.show(results);
  });
}

}  // namespace

treadle_error* treadle_stream_run(treadle_stream* stream, const treadle_tensor* inputs, size_t input_count,
                                  const int64_t* ids, size_t id_count, const treadle_tensor** outputs) {
  return step(stream, inputs, input_count, ids, id_count, outputs,
              [](Stream& own, auto... given) { return own.run(given...); });
}

treadle_error* treadle_stream_flush(treadle_stream* stream, const treadle_tensor* inputs, size_t input_count,
                                    const int64_t* ids, size_t id_count, const treadle_tensor** outputs) {
  return step(stream, inputs, input_count, ids, id_count, outputs,
              [](Stream& own, auto... given) { return own.flush(given...); });
}

treadle_error* treadle_stream_steps(const treadle_stream* stream, size_t output, const int64_t** steps, size_t* count) {
  return guarded([&] {
    result(steps, "steps");
    result(count, "count");
    const std::span<const int64_t> lengths = handle(stream, "stream").stream.output_lengths(output);
    *steps = lengths.data();
    *count = lengths.size();
  });
}

treadle_error* treadle_stream_reset(treadle_stream* stream, const int64_t* ids, size_t id_count) {
  return guarded([&] {
    Stream& own = handle(stream, "stream").stream;
    const Stream::Ids rows = given(ids, id_count, "ids");
    ids ? own.reset(rows) : own.reset();
  });
}

void treadle_stream_free(treadle_stream* stream) { release(stream); }
