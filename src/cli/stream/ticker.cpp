#include "cli/stream/ticker.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace treadle::cli {
namespace {

constexpr size_t kMostStreamsACall = 1024;

// A stateful Keras layer takes and gives [batch, steps, ...].
std::optional<int64_t> fixed_steps(const Port& port, const StreamPort& axes) {
  const Sizes sizes = port.type.shape.value_or(Sizes());
  return axes.time_axis < 0 && sizes.size() >= 3 ? sizes[1].value() : std::nullopt;
}

}  // namespace

Ticker::Ticker(const Engine& engine, std::vector<Tensor> inputs, size_t series, const RunArguments& run,
               const StreamArguments& stream, bool reads_file)
    : stream_(engine.stream()),
      inputs_(std::move(inputs)),
      series_(series),
      input_(engine.inputs()[series]),
      axes_(stream_.axes()),
      port_(axes_.inputs[series]),
      has_ids_(!stream.id_column.empty()),
      is_kept_(!stream.state.empty()),
      journal_(stream_, stream.state, has_ids_, reads_file) {
  require(input_.type.shape.has_value(), "the model does not give the rank of '{0}'; add --shape {0}=SIZES",
          input_.name);
  if (const std::optional<int64_t> steps = fixed_steps(input_, port_)) {
    steps_ = *steps;
    is_fixed_ = true;
    port_.time_axis = 1;
    for (size_t i = 0; i < axes_.outputs.size(); ++i)
      if (fixed_steps(engine.outputs()[i], axes_.outputs[i]) == steps) axes_.outputs[i].time_axis = 1;
  }
  require(steps_ == 1 || !has_ids_, "the model takes {} steps a call; for --id-column, give '{}' one with --shape",
          steps_, input_.name);
  bool is_batched = has_ids_ && port_.row_axis >= 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const bool is_given = inputs_[i].data() != nullptr;
    require(i == series || is_given || axes_.inputs[i].is_initial,
            "expected the input '{0}', {1}; add --input {0}=FILE.npy", engine.inputs()[i].name,
            engine.inputs()[i].type);
    require(i == series || axes_.inputs[i].time_axis < 0,
            "'{}' and '{}' both change with time, but --stream feeds one input", input_.name, engine.inputs()[i].name);
    is_batched &= !is_given || axes_.inputs[i].row_axis < 0;
  }
  if (is_batched) most_streams_ = kMostStreamsACall;
  stream_.on_non_finite([this](Stream::Ids ids) { turned_.assign(ids.begin(), ids.end()); });
  printer_.emplace(engine, axes_.outputs, stream.id_column, run.format == "json");
}

Tensor Ticker::tensor_for(int64_t streams) const {
  Shape shape;
  for (int axis = 0; const Size& size : *input_.type.shape) {
    shape.push_back(axis == port_.row_axis ? streams : size.value().value_or(1));
    ++axis;
  }
  return {input_.type.dtype, shape};
}

bool Ticker::takes(const Row& row) {
  if (journal_.has_seen(row)) return false;
  const Steps cell(Tensor(input_.type.dtype, {}), {});
  for (const double value : row.values) cell.set(0, 0, 0, value);
  return true;
}

void Ticker::add(Row row) {
  if (has_ids_ && waiting_ids_.contains(row.id)) run_waiting();
  if (has_ids_) waiting_ids_.insert(row.id);
  waiting_.push_back(std::move(row));
  if (waiting_.size() == most_streams_ * steps_) run_waiting();
}

void Ticker::run_waiting() {
  if (std::ssize(waiting_) < steps_) return;
  const std::vector<Row> rows = std::exchange(waiting_, {});
  waiting_ids_.clear();
  const Steps input(tensor_for(std::ssize(rows) / steps_), port_);
  std::vector<int64_t> ids;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    for (int64_t k = 0; k < std::ssize(rows[i].values); ++k) input.set(i / steps_, i % steps_, k, rows[i].values[k]);
    if (i % steps_ == 0) ids.push_back(journal_.id_of(rows[i].id));
  }
  inputs_[series_] = input.tensor();
  turned_.clear();
  print(stream_.run(inputs_, ids), ids);
  for (size_t i = 0; i < rows.size(); ++i) {
    journal_.note(rows[i]);
    if ((i + 1) % steps_ == 0 && std::ranges::count(turned_, ids[i / steps_]) > 0)
      notice(fmt::format("row {}: the state{} is no longer finite", journal_.rows(),
                         has_ids_ ? fmt::format(" of '{}'", rows[i].id) : ""));
  }
}

void Ticker::print(std::span<const Tensor> outputs, const std::vector<int64_t>& ids) {
  std::vector<int64_t> lengths(outputs.size());
  for (size_t row = 0; row < ids.size() && !outputs.empty(); ++row) {
    for (size_t i = 0; i < outputs.size(); ++i)
      lengths[i] = axes_.outputs[i].time_axis < 0 ? 1 : is_fixed_ ? steps_ : stream_.output_lengths(i)[row];
    printer_->print(outputs, static_cast<int64_t>(row), lengths, journal_.names()[ids[row]]);
  }
}

// Results go out before the state that follows them is saved, so a kill loses none.
void Ticker::catch_up() {
  run_waiting();
  if (std::fflush(stdout) != 0) fail("cannot write the results: {}", std::strerror(errno));
  journal_.save_if_due();
}

void Ticker::finish(bool has_input_ended) {
  catch_up();
  journal_.save();
  if (!waiting_.empty())
    notice(fmt::format("the last {} rows have no results: the model takes {} at a time", waiting_.size(), steps_));
  if (stream_.delay() == 0) return;
  if (is_kept_ || !has_input_ended)
    return notice(fmt::format("the model looks {} steps ahead, so the last rows have no results yet", stream_.delay()));
  inputs_[series_] = {};
  for (const int64_t id : stream_.ids()) print(stream_.flush(inputs_, {&id, 1}), {id});
}

}  // namespace treadle::cli
