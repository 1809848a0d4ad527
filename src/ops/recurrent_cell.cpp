#include "ops/choice.h"
#include "ops/recurrent.h"

namespace treadle::core {
namespace {

constexpr std::string_view kKinds[] = {"LSTM", "GRU", "RNN"};
constexpr std::string_view kDirections[] = {"forward", "backward", "both"};
constexpr std::string_view kSkips[] = {"zero", "repeat", "state"};

Activation read_activation(const Attrs& attrs, const std::string& role) {
  const auto function = find_unary(attrs.text(role));
  require(function && *function != Unary::Not && *function != Unary::IsNaN && *function != Unary::IsInf,
          "the {} function '{}' is not an activation", role, attrs.text(role));
  return {*function, attrs.real(role + "_alpha"), attrs.real(role + "_beta")};
}

void write_activation(Attrs& attrs, const std::string& role, const Activation& activation) {
  attrs.set({role, op_name(activation.function)});
  attrs.set({role + "_alpha", activation.alpha}).set({role + "_beta", activation.beta});
}

double read_clip(const Attrs& attrs, std::string_view name) {
  const double clip = attrs.real(name);
  require(clip >= 0, "{} is {}; it must be positive, or 0 for none", name, clip);
  return clip;
}

}  // namespace

Cell Cell::of(const Node& node) {
  const Attrs& attrs = node.attrs;
  return {.kind = static_cast<Kind>(node.op().code),
          .direction = choice_of<Direction>(attrs, "direction", kDirections),
          .skipped = choice_of<Skipped>(attrs, "skipped", kSkips),
          .gate = read_activation(attrs, "gate"),
          .candidate = read_activation(attrs, "candidate"),
          .output = read_activation(attrs, "output"),
          .gate_clip = read_clip(attrs, "gate_clip"),
          .cell_clip = read_clip(attrs, "cell_clip"),
          .projection_clip = read_clip(attrs, "projection_clip"),
          .reset_after = attrs.flag("reset_after"),
          .coupled = attrs.flag("coupled")};
}

std::string_view Cell::op_name() const { return kKinds[static_cast<int>(kind)]; }

Attrs Cell::attrs() const {
  Attrs attrs{{"direction", kDirections[static_cast<int>(direction)]},
              {"skipped", kSkips[static_cast<int>(skipped)]},
              {"gate_clip", gate_clip},
              {"cell_clip", cell_clip},
              {"projection_clip", projection_clip},
              {"reset_after", reset_after},
              {"coupled", coupled}};
  write_activation(attrs, "gate", gate);
  write_activation(attrs, "candidate", candidate);
  write_activation(attrs, "output", output);
  return attrs;
}

bool is_recurrent(const Node& node) { return node.is_any({op::LSTM, op::GRU, op::RNN}); }

}  // namespace treadle::core
