// CudnnRNN, whose parameters are one flat vector: every layer's and direction's W and R, gate by gate, and then in
// the same order their two biases.

#include "import/tensorflow/converter.h"
#include "ops/recurrent.h"

namespace treadle::core::tensorflow {
namespace {

enum Input : uint8_t { kX, kH, kC, kParameters, kLengths };

Cell cell_of(const SourceNode& node) {
  require(node.text("input_mode", "linear_input") == "linear_input", "only input_mode linear_input is supported");
  require(node.integer("num_proj", 0) == 0, "a projection (num_proj) is not supported");
  const std::string mode = node.text("rnn_mode", "lstm");
  Cell cell;
  cell.kind = mode == "lstm" ? Cell::Kind::LSTM : mode == "gru" ? Cell::Kind::GRU : Cell::Kind::RNN;
  cell.reset_after = mode == "gru";
  if (mode == "rnn_relu") cell.candidate = default_activation(Unary::Relu);
  if (node.text("direction") == "bidirectional") cell.direction = Cell::Direction::both;
  return cell;
}

class Parameters {
 public:
  Parameters(Builder& b, Value* flat, const Cell& cell, int64_t units, int64_t layers)
      : b_(b), flat_(flat), cell_(cell), units_(units), rows_(cell.gates() * units) {
    // The count says how wide the first layer's input is.
    const int64_t count = fixed_size(flat, 0), directions = cell.directions();
    const int64_t later = (layers - 1) * directions * units + layers * (units + 2);
    require(count % (directions * rows_) == 0 && count / (directions * rows_) > later,
            "{} parameters do not fit {} layers of {} units", count, layers, units);
    width_ = count / (directions * rows_) - later;
    next_bias_ = count - 2 * layers * directions * rows_;
  }

  // Sets the weights and biases of the next layer.
  void read_layer(Values& inputs) {
    Values w, r, bias, reset_bias;
    for (int direction = 0; direction < cell_.directions(); ++direction) {
      w.push_back(read(next_weight_, width_));
      r.push_back(read(next_weight_, units_));
      Value* input_bias = read(next_bias_, 1);
      Value* state_bias = read(next_bias_, 1);
      if (cell_.reset_after) {
        reset_bias.push_back(slice(b_, state_bias, 0, 2 * units_, rows_));
        state_bias = concat(b_, {slice(b_, state_bias, 0, 0, 2 * units_), fill_like(b_, reset_bias.back(), 0)}, 0);
      }
      bias.push_back(add(b_, input_bias, state_bias));
    }
    inputs[kRecurrentW] = stack(b_, w, 0);
    inputs[kRecurrentR] = stack(b_, r, 0);
    inputs[kRecurrentBias] = squeeze(b_, stack(b_, bias, 0), {2});
    if (cell_.reset_after) inputs[kRecurrentResetBias] = squeeze(b_, stack(b_, reset_bias, 0), {2});
    width_ = cell_.directions() * units_;
  }

 private:
  // A matrix with a row per gate and unit. cuDNN has a GRU's reset gate before its update gate.
  Value* read(int64_t& offset, int64_t columns) {
    Value* matrix = reshape(b_, slice(b_, flat_, 0, offset, offset + rows_ * columns), Ints{rows_, columns});
    offset += rows_ * columns;
    if (cell_.kind != Cell::Kind::GRU) return matrix;
    const Values gates = split_evenly(b_, matrix, 0, 3);
    return concat(b_, {gates[1], gates[0], gates[2]}, 0);
  }

  Builder& b_;
  Value* flat_;
  Cell cell_;
  int64_t units_, rows_, width_, next_weight_ = 0, next_bias_;
};

Values cudnn_rnn(Call& c) {
  constexpr int64_t kMaxLayers = 1024;
  Builder& b = c.b;
  const Cell cell = cell_of(c.node);
  const bool is_lstm = cell.kind == Cell::Kind::LSTM, is_time_major = c.node.flag("time_major", true);
  // Without time_major, the states too have the batch first.
  const auto swapped = [&](Value* x) { return is_time_major ? x : transpose(b, x, {1, 0, 2}); };
  Value *x = swapped(c.in(kX)), *h = swapped(c.in(kH)), *cells = is_lstm ? swapped(c.in(kC)) : nullptr;
  const int64_t directions = cell.directions(), layers = fixed_size(h, 0) / directions, units = fixed_size(h, 2);
  require(layers >= 1 && layers <= kMaxLayers && units >= 1, "cannot start from the state {}", h->type);

  Parameters parameters(b, c.in(kParameters), cell, units, layers);
  Values last_h, last_c;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto own = [&](Value* state) { return slice(b, state, 0, layer * directions, (layer + 1) * directions); };
    Values inputs(kRecurrentInputCount);
    parameters.read_layer(inputs);
    inputs[kRecurrentX] = x;
    inputs[kRecurrentH0] = own(h);
    if (is_lstm) inputs[kRecurrentC0] = own(cells);
    if (c.count() > kLengths) inputs[kRecurrentLengths] = c.in(kLengths);
    const Node& node = b.node(cell.op_name(), inputs, cell.attrs());
    x = merge_axes(b, node.output(0), 2);
    last_h.push_back(node.output(1));
    if (is_lstm) last_c.push_back(node.output(2));
  }
  Values outputs{swapped(x), swapped(concat(b, last_h, 0))};
  if (is_lstm) outputs.push_back(swapped(concat(b, last_c, 0)));
  return outputs;
}

// The first three inputs are sizes, and the rest are the weights and biases in order.
Value* flatten_parameters(Call& c) {
  Values parts;
  for (Value* part : c.inputs(3, c.count())) parts.push_back(reshape(c.b, part, Ints{-1}));
  return concat(c.b, parts, 0);
}

const ConverterRegistration kConverters{
    {"CudnnRNN", cudnn_rnn, "output output_h output_c reserve_space"},
    {"CudnnRNNV2 CudnnRNNV3", cudnn_rnn, "output output_h output_c reserve_space host_reserved"},
    {"CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2", flatten_parameters},
};

}  // namespace
}  // namespace treadle::core::tensorflow
