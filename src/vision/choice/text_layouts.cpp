#include <algorithm>

#include "vision/alphabet.h"
#include "vision/choice/layouts.h"
#include "vision/parsers/outputs.h"

namespace treadle::core::vision {

OutputLayout find_text_layout(const Model& model, const SettingReader& settings) {
  const OutputLayout ctc{"ctc", "the output has scores by time step and symbol"};
  const Values& outputs = model.graph->results();
  require(!outputs.empty(), "the model has no output");
  if (!settings.has("alphabet")) return ctc;
  const std::vector<std::string> symbols = listed_symbols(settings);
  const auto dims_of = [](const Value* output) { return output->type.shape.value_or(Dims()); };
  const Dims first = dims_of(outputs[0]);
  const AlphabetFile alphabet(settings.text("alphabet"), settings.contents("alphabet"));
  const auto suits_ctc = [&](const Dim& dim) { return dim.is_constant() && alphabet.suits(dim.value()); };
  const bool has_scores = is_float(outputs[0]->dtype()) && first.size() >= 3 && std::ranges::any_of(first, suits_ctc);

  const bool has_padding = !symbols.empty() && symbols.back() == kSlotPadding;
  const auto holds_indices = [&](const Value* output) {
    return !is_float(output->dtype()) && dims_of(output).size() != 1;
  };
  if (!has_scores && std::ranges::any_of(outputs, holds_indices)) {
    if (has_padding || has_op(model, OpHandle{"CTCGreedyDecode"}) || has_op(model, OpHandle{"CTCBeamDecode"}))
      return {"slots", "the output has the symbol of each slot"};
    return {"indices", "the output has the likeliest class of each time step"};
  }
  if (first.size() < 2 || !first.back().is_constant() || symbols.empty()) return ctc;
  const int64_t count = std::ssize(symbols), last = first.back().value();
  const bool is_padded = first.size() == 3 && first[1].is_constant() && last == count && has_padding;
  constexpr int64_t kMostSlots = 16;
  require(
      is_padded || has_scores || last != count || first.size() != 3 || at_least(kMostSlots, first[1]) != Truth::yes,
      "{}: it has a symbol for each of the model's {} classes; give --parser slots if the model has a fixed slot for "
      "each symbol, or else remove the CTC blank from the file",
      settings.text("alphabet"), count);
  const bool is_flat = first.size() == 2 && last > count + 2 && last % count == 0;
  const bool has_heads = first.size() == 2 && outputs.size() > 1 && (last == count || last == count + 1) &&
                         std::ranges::all_of(outputs, [&](const Value* output) { return dims_of(output) == first; });
  return is_padded || is_flat || has_heads ? OutputLayout{"slots", "the output has scores by slot and symbol"} : ctc;
}

}  // namespace treadle::core::vision
