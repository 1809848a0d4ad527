#include "streaming/schedule.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace treadle::core::streaming {
namespace {

// In steps of the input. Finding a stage's history takes this many tries at worst.
constexpr int64_t kMaxSpan = int64_t{1} << 22;

void require_in_span(int64_t steps) {
  require(std::abs(steps) <= kMaxSpan, "reaches over {} steps of the input; the limit is {}", std::abs(steps),
          kMaxSpan);
}

}  // namespace

int64_t Clock::count(int64_t position, bool has_ended) const {
  if (position < start && !has_ended) return 0;
  return std::max<int64_t>(position + (has_ended ? total : ready), 0) / stride;
}

int64_t Clock::settled() const { return start == 1 && ready >= 0 && ready < stride ? 0 : std::max(start, -ready); }

Clock clock_after(const Clock& input, const Reach& reach) {
  for (const int64_t size : {reach.extent, reach.stride, reach.before, reach.after})
    require_in_span(size * input.stride);
  const int64_t gain = reach.before - reach.extent + reach.stride;
  const int64_t total = input.total + (gain + reach.after) * input.stride;
  const Clock output{input.stride * reach.stride, std::min(input.ready + gain * input.stride, total), total,
                     input.start};
  require_in_span(output.ready);
  require_in_span(output.total);
  return output;
}

Stage::Stage(Kind kind, const Reach& reach, const Clock& input, const Clock& output, int64_t kept)
    : kind(kind), reach(reach), input(input), output(output), kept(kept) {
  settled = std::max(input.settled(), output.settled());
  if (kind != kPadded) {
    const int64_t padded_outputs = (std::max<int64_t>(reach.before, 0) + reach.stride - 1) / reach.stride;
    settled = std::max({settled, padded_outputs * output.stride - output.ready, kept * input.stride - input.ready});
  }
  for (int64_t position = 0; position < settled + output.stride; ++position)
    history = std::max(history, input.count(position) - first_needed(position));
}

int64_t Stage::first_needed(int64_t position) const {
  const int64_t start = output.count(position) * reach.stride;
  if (kind == kPadded) return start - reach.before;
  const int64_t first = std::min(start - std::max<int64_t>(reach.before, 0), input.count(position) - kept);
  return std::max<int64_t>(first, 0) / reach.stride * reach.stride;
}

// With no output due, the op still runs, on a segment that is just long enough.
Stage::Cue Stage::cue(int64_t from, int64_t to, bool has_ended) const {
  const int64_t seen = input.count(from), known = input.count(to, has_ended);
  const int64_t given = output.count(from), due = output.count(to, has_ended) - given;
  const int64_t first = first_needed(from), skip = std::min(first, known) - (seen - history);
  if (kind == kPast) return {skip, known - first, 0};
  const int64_t span = (std::max<int64_t>(due, 1) - 1) * reach.stride + reach.extent;
  if (kind == kPadded) return {skip, span, 0};
  int64_t length = known - first;
  if (!has_ended) {
    length = std::max(length, given * reach.stride - reach.before + span - first);
    length += std::max<int64_t>(-reach.after, 0);
  }
  length = std::max({length, reach.extent - reach.before - reach.after, int64_t{1}});
  return {skip, length, due > 0 ? given - first / reach.stride : 0};
}

void Schedule::add(const Stage& stage) {
  stages.push_back(stage);
  settled = std::max(settled, stage.settled);
  period = std::lcm(period, stage.output.stride);
  require_in_span(period);
}

void Schedule::cues(int64_t position, int64_t length, bool has_ended, Ints& numbers) const {
  numbers.clear();
  for (const Stage& stage : stages) {
    const Stage::Cue cue = stage.cue(position, position + length, has_ended);
    numbers.insert(numbers.end(), {cue.skip, cue.length, cue.trim});
  }
  for (const Clock& clock : clocks)
    numbers.push_back(clock.count(position + length, has_ended) - clock.count(position));
}

}  // namespace treadle::core::streaming
