#include "cli/exec/report.h"

#include <algorithm>
#include <ctime>
#include <numeric>

#include "cli/json.h"
#include "cli/terminal.h"
#include "treadle/inspect.h"

namespace treadle::cli {
namespace {

using Times = std::vector<double>;

void export_json(const ExecFlags& flags, const std::string& flag, const Json& json) {
  if (flags.has(flag)) write_file(flags.text(flag), json_text(json) + "\n");
}

double sum_of(std::span<const double> times) { return std::accumulate(times.begin(), times.end(), 0.0); }
double mean_of(std::span<const double> times) { return sum_of(times) / static_cast<double>(times.size()); }

double percentile(Times times, double percent) {
  const auto place =
      times.begin() +
      std::min<int64_t>(static_cast<int64_t>(static_cast<double>(times.size()) * percent / 100), std::ssize(times) - 1);
  std::ranges::nth_element(times, place);
  return *place;
}

Times spans(const std::vector<CallTimes>& calls, double CallTimes::* from, double CallTimes::* to) {
  Times times;
  for (const CallTimes& call : calls) times.push_back(call.*to - call.*from);
  return times;
}

void summarise(const ExecFlags& flags, std::string_view title, const Times& times) {
  std::string line =
      fmt::format("{}: min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms", title, std::ranges::min(times),
                  std::ranges::max(times), mean_of(times), percentile(times, 50));
  for (const std::string& word : flags.has("percentile") ? flags.list("percentile") : Words{"90", "95", "99"}) {
    const double percent = parse_real(word).value_or(-1);
    if (!(percent >= 0 && percent <= 100)) misuse("--percentile", "numbers from 0 to 100", word);
    line += fmt::format(", percentile({:g}%) = {:g} ms", percent, percentile(times, percent));
  }
  log_line('I', line);
}

Json elements_of(const Tensor& tensor) {
  Json values = Json::array();
  for (int64_t i = 0, count = tensor.count(); i < count; ++i)
    values.push_back(is_float(tensor.dtype()) ? Json(element(tensor, i)) : Json(integer_element(tensor, i)));
  return values;
}

std::string layer_name(const std::vector<std::string>& sources, const std::string& fallback) {
  return sources.empty() ? fallback : joined(sources, " + ");
}

}  // namespace

void log_line(char level, std::string_view text) {
  const std::time_t now = std::time(nullptr);
  char stamp[32];
  std::tm local{};
  std::strftime(stamp, sizeof stamp, "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  if (level == 'E' || level == 'W') std::fflush(stdout);
  print(level == 'E' || level == 'W' ? stderr : stdout, fmt::format("[{}] [{}] {}\n", stamp, level, text));
}

std::string dimensions_of(const Shape& shape) { return shape.empty() ? "scalar" : joined(shape, "x"); }

void report_times(const ExecFlags& flags, const std::vector<CallTimes>& calls) {
  const Times latency = spans(calls, &CallTimes::start, &CallTimes::end),
              compute = spans(calls, &CallTimes::inputs_ready, &CallTimes::computed);
  const auto group = static_cast<size_t>(std::max(flags.number("avgRuns", 10), 1.0));
  for (size_t first = 0; flags.has("avgRuns") && first + group <= calls.size(); first += group)
    log_line('I', fmt::format("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms", group,
                              mean_of(std::span(compute).subspan(first, group)),
                              mean_of(std::span(latency).subspan(first, group))));
  const double seconds = (std::ranges::max(calls, {}, &CallTimes::end).end - calls[0].start) / 1000;
  log_line('I', "=== Performance summary ===");
  log_line('I', fmt::format("Throughput: {:g} qps", static_cast<double>(calls.size()) / seconds));
  summarise(flags, "Latency", latency);
  summarise(flags, "Enqueue Time", spans(calls, &CallTimes::inputs_ready, &CallTimes::enqueued));
  summarise(flags, "H2D Latency", spans(calls, &CallTimes::start, &CallTimes::inputs_ready));
  summarise(flags, "GPU Compute Time", compute);
  summarise(flags, "D2H Latency", spans(calls, &CallTimes::computed, &CallTimes::end));
  log_line('I', fmt::format("Total Host Walltime: {:g} s", seconds));
  log_line('I', fmt::format("Total GPU Compute Time: {:g} s", sum_of(compute) / 1000));

  Json trace = Json::array();
  for (const CallTimes& call : flags.has("exportTimes") ? calls : std::vector<CallTimes>()) {
    trace.push_back({{"startEnqMs", call.inputs_ready},
                     {"endEnqMs", call.enqueued},
                     {"startH2dMs", call.start},
                     {"endH2dMs", call.inputs_ready},
                     {"startComputeMs", call.inputs_ready},
                     {"endComputeMs", call.computed},
                     {"startD2hMs", call.computed},
                     {"endD2hMs", call.end},
                     {"h2dMs", call.inputs_ready - call.start},
                     {"computeMs", call.computed - call.inputs_ready},
                     {"d2hMs", call.end - call.computed},
                     {"latencyMs", call.end - call.start}});
  }
  export_json(flags, "exportTimes", trace);
}

void report_outputs(const ExecFlags& flags, const Words& names, std::span<const Tensor> outputs) {
  if (flags.has("dumpOutput")) log_line('I', "Output Tensors:");
  Json tensors = Json::array();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (flags.has("exportOutput"))
      tensors.push_back(
          {{"name", names[i]}, {"dimensions", dimensions_of(output.shape())}, {"values", elements_of(output)}});
    if (!flags.has("dumpOutput")) continue;
    Words values;
    for (int64_t k = 0; k < output.count(); ++k) values.push_back(element_text(output, k));
    log_line('I', fmt::format("{}: ({})", names[i], dimensions_of(output.shape())));
    log_line('I', joined(values, " "));
  }
  export_json(flags, "exportOutput", tensors);
}

void report_profile(const ExecFlags& flags, const std::vector<std::vector<KernelTime>>& runs) {
  double total = 0;
  for (const std::vector<KernelTime>& run : runs)
    for (const KernelTime& kernel : run) total += kernel.microseconds / 1000;
  const auto dump = [&](const std::string& line) {
    if (flags.has("dumpProfile")) log_line('I', line);
  };
  dump(fmt::format("=== Profile ({} iterations ) ===", runs.size()));
  dump("   Time(ms)     Avg.(ms)   Median(ms)   Time(%)   Layer");
  Json layers = Json::array({{{"count", runs.size()}}});
  for (size_t i = 0; i < runs[0].size(); ++i) {
    Times times;
    for (const std::vector<KernelTime>& run : runs) times.push_back(run.at(i).microseconds / 1000);
    const std::string name = layer_name(runs[0][i].sources, runs[0][i].kernel);
    const double time = sum_of(times), median = percentile(times, 50), share = 100 * time / total;
    dump(fmt::format("{:11.2f} {:12.4f} {:12.4f} {:9.1f}   {}", time, mean_of(times), median, share, name));
    layers.push_back(
        {{"name", name}, {"timeMs", time}, {"averageMs", mean_of(times)}, {"medianMs", median}, {"percentage", share}});
  }
  export_json(flags, "exportProfile", layers);
}

void report_layers(const ExecFlags& flags, const Engine& engine) {
  Words layers, bindings = names_of(engine.inputs());
  for (const Layer& layer : layers_of(engine)) layers.push_back(layer_name(layer.sources, layer.op));
  for (const Port& output : engine.outputs()) bindings.push_back(output.name);
  if (flags.has("dumpLayerInfo"))
    log_line('I', fmt::format("Layer Information:\nLayers:\n{}\n\nBindings:\n{}", joined(layers, "\n"),
                              joined(bindings, "\n")));
  export_json(flags, "exportLayerInfo", {{"Layers", layers}, {"Bindings", bindings}});
}

}  // namespace treadle::cli
