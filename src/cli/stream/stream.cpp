// treadle run --stream
#include <algorithm>
#include <csignal>
#include <utility>

#include "cli/stream/feed.h"
#include "cli/stream/ticker.h"
#include "cli/terminal.h"

namespace treadle::cli {
namespace {

// Between two looks at the clock and at the signals, while rows come faster than they are run.
constexpr int kMostRowsAtOnce = 4096;

volatile std::sig_atomic_t is_stopping = 0;

// The first signal lets the state be saved, and a second one ends the process at once.
void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { is_stopping = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

// False once there is no row to be had now.
bool feed_rows(Feed& feed, RowReader& reader, Ticker& ticker) {
  for (int count = 0; count < kMostRowsAtOnce; ++count) {
    const std::optional<std::string> line = feed.next_line();
    if (!line) return false;
    std::optional<Row> row;
    try {
      row = reader.read(*line);
      if (row && !ticker.takes(*row)) continue;
    } catch (const Error& error) {
      fail("{}: line {}: {}", feed.name(), feed.line_number(), error.what());
    }
    if (row) ticker.add(std::move(*row));
  }
  return true;
}

void follow(Feed& feed, RowReader& reader, Ticker& ticker) {
  for (bool has_waited = false; !feed.has_ended() && is_stopping == 0;) {
    const bool has_more = feed_rows(feed, reader, ticker);
    ticker.catch_up();
    if (has_more || feed.has_ended()) continue;
    if (feed.is_file() && !std::exchange(has_waited, true))
      notice(fmt::format("waiting for {} to grow; Ctrl-C stops", feed.name()));
    feed.wait();
  }
}

}  // namespace

int run_stream(const ModelArguments& arguments, const RunArguments& run, const StreamArguments& stream) {
  Words fixed;
  std::string series, path = "-";
  for (const auto& [name, file] : pairs_of(arguments.inputs, "--input", "NAME=FILE.csv")) {
    if (lower_case(file).ends_with(".npy")) {
      fixed.push_back(name + "=" + file);
      continue;
    }
    if (!series.empty()) misuse("--input", "one CSV file with --stream", file);
    series = name;
    path = file;
  }
  Feed feed(path);
  const InputFiles files = InputFiles::read(fixed);
  std::optional<Progress> shown(std::in_place);
  Cut cut = arguments.cut();
  cut.inputs.clear();
  const Engine engine = arguments.build(Model::read_optimized(arguments.path, cut));

  std::vector<Tensor> inputs(engine.inputs().size());
  for (size_t i = 0; i < files.names.size(); ++i)
    inputs[port_index(engine.inputs(), files.names[i], "input")] = files.tensors[i];
  const size_t first_missing = std::ranges::find(inputs, nullptr, &Tensor::data) - inputs.begin();
  const size_t index = series.empty() ? first_missing : port_index(engine.inputs(), series, "input");
  require(index < inputs.size(), "--stream reads rows of CSV, but every input is given as a .npy file");
  Ticker ticker(engine, std::move(inputs), index, run, stream, feed.is_file());
  RowReader reader(ticker.features(), run.columns, stream.id_column);
  shown.reset();

  stop_on_signals();
  try {
    follow(feed, reader, ticker);
  } catch (const Error&) {
    ticker.finish(false);  // the rows before a bad one count
    throw;
  }
  ticker.finish(feed.has_ended());
  if (feed.has_ended() && stream.state.empty()) reader.finish();
  return 0;
}

}  // namespace treadle::cli
