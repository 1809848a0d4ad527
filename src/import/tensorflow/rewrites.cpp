#include "import/tensorflow/rewrites.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/log.h"

namespace treadle::core::tensorflow {
namespace {

// The input of the node that `edge` comes from, if that is this op. An absent edge gives an absent edge.
Edge through(Edge edge, std::string_view op, size_t input = 0) {
  const SourceNode* node = edge.from(op);
  return node && node->input(input) ? node->input(input).resolved() : Edge();
}

Edge past(Edge edge, std::string_view op) { return edge.from(op) ? through(edge, op) : edge; }

// For edges outside what was raised, which may also go round in circles.
Edge past_calls(Edge edge) {
  constexpr int kMostHops = 100;
  for (int hop = 0; hop < kMostHops && (edge.from("IdentityN") || edge.from("Identity")); ++hop)
    edge = edge.node->input(edge.index);
  return edge;
}

// What an initializer gives a table: constants, or their positions or casts. Those nodes were not raised, so this
// leads their edges past the calls between them. Absent if it is anything else.
Edge stored(Edge edge, int depth = 0) {
  constexpr int kMostSteps = 4;
  edge = past_calls(edge);
  if (!edge || depth > kMostSteps || edge.node->context->depth > 0) return {};
  if (!edge.node->is_any({"Const", "Cast", "Range", "Size"}) || edge.node->inputs.size() > 3) return {};
  for (Edge& input : edge.node->inputs) {
    const Edge source = stored(input, depth + 1);
    if (!source) return {};
    input = source;
  }
  return edge;
}

Edge addend(Edge edge, size_t input) { return through(edge, edge.from("Add") ? "Add" : "AddV2", input); }

// Whether the edge is uniform in [0, 1). Older versions scale it by 1 - 0 and add 0.
bool is_unit_uniform(Edge edge) {
  if (addend(edge, 1).is_constant({0})) edge = addend(edge, 0);
  const Edge scale = through(edge, "Mul", 1);
  if (scale.is_constant({1}) ||
      (through(scale, "Sub", 0).is_constant({1}) && through(scale, "Sub", 1).is_constant({0})))
    edge = through(edge, "Mul");
  return edge && edge.node->is_any({"RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2"});
}

class Rewriter {
 public:
  explicit Rewriter(SourceGraph& graph) : graph_(graph) {}

  void rewrite(SourceNode& node) {
    if (node.op == "Mul") {
      replace_dropout(node, node.input(0), node.input(1));
      replace_masked_lstm_outputs(node);
    } else if (node.op == "SelectV2") {
      if (node.input(2).from("ZerosLike") || past(node.input(2), "Cast").is_constant({0}))
        replace_dropout(node, node.input(1), node.input(0));
    } else if (node.op == "BatchToSpaceND") {
      replace_dilation(node);
    } else if (node.op == "GatherNd") {
      replace_last_lstm_state(node);
    } else if (node.op == "TensorListSetItem") {
      replace_growing_write(node);
    } else if (node.is_any({"FusedPadConv2D", "FusedResizeAndPadConv2D"})) {
      split_fused_convolution(node);
    } else if (node.is_any({"LookupTableFind", "LookupTableFindV2", "LookupTableSize", "LookupTableSizeV2"})) {
      replace_static_lookup(node);
    }
  }

 private:
  // Dropout scales its input by 1 / keep and applies a random mask. The mask's mean undoes the scaling.
  void replace_dropout(SourceNode& node, Edge scaled, Edge mask) {
    const Edge sum = through(mask, "Floor"), comparison = past(mask, "Cast");
    Edge probability;
    if (is_unit_uniform(addend(sum, 1))) probability = addend(sum, 0);
    if (is_unit_uniform(through(comparison, "GreaterEqual"))) probability = through(comparison, "GreaterEqual", 1);
    if (!probability || !scaled || !scaled.node->is_any({"Mul", "RealDiv", "Div"})) return;
    if (!std::exchange(dropout_noticed_, true))
      notice(fmt::format("{}: dropout is left out, as is usual outside training", node.name));
    node.op = kMeanDropout;
    node.inputs = {scaled, probability};
    node.overrides.set({"complement", !sum});
  }

  static bool is_private(Edge edge) { return edge && edge.node->uses.size() == 1; }

  // SpaceToBatchND, a convolution and BatchToSpaceND are a dilated convolution. Cropping its output is the same as
  // padding its input less. A convolution of one axis lies between an ExpandDims and a Squeeze.
  static void replace_dilation(SourceNode& unbatch) {
    Edge edge = unbatch.input(0);
    if (is_private(edge)) edge = past(edge, "BiasAdd");
    const SourceNode* squeezed = is_private(edge) ? edge.from("Squeeze") : nullptr;
    if (squeezed) edge = squeezed->input(0);
    if (!is_private(edge) || !edge.node->is_any({"Conv2D", "Conv3D", "DepthwiseConv2dNative"})) return;
    SourceNode& conv = *edge.node;
    const Edge expanded = conv.input(0), batched = squeezed ? through(expanded, "ExpandDims") : expanded;
    if (!is_private(expanded) || !is_private(batched) || !batched.from("SpaceToBatchND")) return;
    SourceNode& batch = *batched.node;

    const Tensor block = batch.input(1).constant();
    if (!block || !unbatch.input(1).is_constant(block.ints()) || !batch.input(2) || !unbatch.input(2)) return;
    if (batch.context != unbatch.context || !slides_plainly(conv)) return;
    const size_t rank = conv.op == "Conv3D" ? 5 : 4;
    Ints dilations = block.ints();
    dilations.insert(dilations.begin(), 1);
    if (squeezed) {
      // The new axis lies before the one that is convolved, which is the last or the last but one.
      const int64_t axis = conv.text("data_format") == "NCHW" ? 2 : 1;
      const auto is_axis = [&](Ints axes) { return axes == Ints{axis} || axes == Ints{axis - 4}; };
      const Tensor added = expanded.node->input(1).constant();
      if (!added || !is_axis(added.ints()) || !is_axis(squeezed->ints("squeeze_dims")) || block.count() < axis) return;
      dilations.insert(dilations.begin() + axis, 1);
    }
    if (dilations.size() > rank) return;
    dilations.resize(rank, 1);

    conv.overrides.set({"dilations", dilations});
    batch.op = kDilationPad;
    batch.inputs = {batch.inputs[0], batch.inputs[2], unbatch.inputs[2]};
    unbatch.forwards = {unbatch.inputs[0]};
  }

  static bool slides_plainly(const SourceNode& conv) {
    const auto all_ones = [](const Ints& steps) {
      return std::count(steps.begin(), steps.end(), 1) == std::ssize(steps);
    };
    return conv.text("padding") == "VALID" && all_ones(conv.ints("strides")) && all_ones(conv.ints("dilations"));
  }

  // LSTMBlockFusedCell runs every row as long as the longest, then masks the outputs and gathers each row's last
  // state. The result is the LSTM that stops each row at its own length.
  SourceNode* ragged_lstm(Edge sequence, int output, Edge lengths) {
    if (!sequence || !sequence.node->is_any({"BlockLSTM", "BlockLSTMV2"}) || sequence.index != output) return nullptr;
    const SourceNode& block = *sequence.node;
    if (!lengths || through(past(block.input(0), "Cast"), "Max") != lengths) return nullptr;
    SourceNode*& ragged = ragged_[&block];
    if (!ragged) {
      ragged = &add_like(block, kRaggedLstm, block.inputs);
      ragged->inputs[0] = lengths;
      ragged->overrides.set({"version_2", block.op == "BlockLSTMV2"});
    }
    return ragged;
  }

  static Edge through_with(Edge edge, std::string_view op, const Ints& argument) {
    return through(edge, op, 1).is_constant(argument) ? through(edge, op) : Edge();
  }

  void replace_masked_lstm_outputs(SourceNode& product) {
    const Edge by_step = through_with(through(product.input(1), "Tile"), "ExpandDims", {-1});
    const Edge mask = through(through_with(by_step, "Transpose", {1, 0}), "Cast");
    if (!is_iota(through(mask, "Less"))) return;
    const Edge lengths = through_with(past(through(mask, "Less", 1), "Cast"), "ExpandDims", {-1});
    if (SourceNode* lstm = ragged_lstm(product.input(0), kBlockOutputs, lengths)) product.forwards = {lstm->output(0)};
  }

  void replace_last_lstm_state(SourceNode& gather) {
    const Edge states = gather.input(0), indices = gather.input(1);
    if (!through(states, "ConcatV2", 2).is_constant({0}) || states.node->inputs.size() != 3) return;
    if (!is_iota(through(indices, "Pack", 1)) || indices.node->inputs.size() != 2) return;
    if (indices.node->integer("axis", 0) != 1) return;
    const Edge initial = through_with(through(states, "ConcatV2"), "ExpandDims", {0});
    const Edge steps = through(states, "ConcatV2", 1), lengths = through(indices, "Pack");
    if (!initial) return;
    if (steps.from(kRaggedLstm) && steps.index == 0) {
      if (steps.node->input(0) == lengths && steps.node->input(3) == initial) gather.forwards = {steps.node->output(1)};
    } else if (SourceNode* lstm = ragged_lstm(steps, kBlockCellStates, lengths); lstm && lstm->input(2) == initial) {
      gather.forwards = {lstm->output(2)};
    }
  }

  // A write to a TensorArray of dynamic size resizes the list first if the index is past its end.
  static void replace_growing_write(SourceNode& write) {
    const Edge list = through(write.input(0), kChoice, 1), resized = through(write.input(0), kChoice, 2);
    if (!list || through(resized, "TensorListResize") != list) return;
    const Edge size = through(resized, "TensorListResize", 1);
    if (addend(size, 0) != write.input(1) || !addend(size, 1).is_constant({1})) return;
    write.inputs[0] = list;
    write.overrides.set({"resize_if_index_out_of_bounds", true});
  }

  // optimize_for_inference joins a ResizeBilinear and a MirrorPad to the convolution that follows them.
  void split_fused_convolution(SourceNode& conv) {
    const auto split_off = [&](std::string_view op) {
      require(conv.inputs.size() > 2, "{} ({}) lacks an input", conv.name, conv.op);
      SourceNode& first = add_like(conv, op, {conv.inputs[0], conv.inputs[1]});
      first.overrides.set({"align_corners", conv.flag("resize_align_corners")});
      conv.inputs.erase(conv.inputs.begin());
      conv.inputs[0] = first.output();
    };
    if (conv.op == "FusedResizeAndPadConv2D") split_off("ResizeBilinear");
    split_off("MirrorPad");
    conv.op = "Conv2D";
  }

  // A table that cannot change holds what its initializer gives it. The outputs do not depend on that node.
  void replace_static_lookup(SourceNode& reader) {
    const Edge table = reader.input(0);
    const bool is_size = reader.op.starts_with("LookupTableSize");
    if (!table || !table.node->is_any({"HashTable", "HashTableV2"}) || reader.inputs.size() != (is_size ? 1U : 3U))
      return;
    for (const SourceNode& node : graph_.nodes()) {
      if (!node.is_any({"LookupTableImport", "LookupTableImportV2", "InitializeTable", "InitializeTableV2"})) continue;
      if (past_calls(node.input(0)) != table) continue;
      const Edge keys = stored(node.input(1)), values = stored(node.input(2));
      if (!keys || !values) continue;
      reader.op = is_size ? kTableSize : kStaticLookup;
      reader.inputs = is_size ? Edges{keys} : Edges{keys, values, reader.inputs[1], reader.inputs[2]};
      return;
    }
  }

  // With the name, the attributes and the context of `origin`.
  SourceNode& add_like(const SourceNode& origin, std::string_view op, const Edges& inputs) {
    SourceNode& node = graph_.add(origin.name, op, inputs);
    node.def = origin.def;
    node.context = origin.context;
    return node;
  }

  SourceGraph& graph_;
  std::map<const SourceNode*, SourceNode*> ragged_;
  bool dropout_noticed_ = false;
};

}  // namespace

void rewrite_idioms(SourceGraph& graph, const SourceNodes& needed) {
  Rewriter rewriter(graph);
  for (SourceNode* node : needed) rewriter.rewrite(*node);
}

}  // namespace treadle::core::tensorflow
