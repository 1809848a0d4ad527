#include "api/stream/caches.h"

#include <algorithm>
#include <utility>

#include "lower/narrow_weights.h"
#include "lower/precision.h"

namespace treadle::api {
namespace {

using core::PlacedView;

constexpr int kKeysAxis = 2;
constexpr int64_t kLeastCapacity = 256;
constexpr size_t kSlotAlignment = 256;

}  // namespace

struct Caches::Block {
  // `states` give the sizes but for the number of keys.
  Block(std::shared_ptr<Compiled> engine, const core::lower::CacheFormat& format, std::vector<core::View> states,
        int64_t capacity)
      : whole(std::move(engine)),
        format(format),
        states(std::move(states)),
        capacity(capacity),
        buffer(whole->engine.memory()) {
    std::vector<size_t> offsets{0};
    for (const core::View& state : this->states) {
      const core::Shape& of = state.shape;
      const core::Shape shape = format.is_time_major ? core::Shape{capacity, of[0], of[1], of[3]}
                                                     : core::Shape{of[0], of[1], capacity, of[3]};
      slots.push_back({{format.dtype, shape}, whole->is_on_gpu()});
      offsets.push_back((offsets.back() + core::checked_bytes(format.dtype, shape) + kSlotAlignment - 1) /
                        kSlotAlignment * kSlotAlignment);
    }
    char* data = buffer.reserve(offsets.back());
    for (size_t slot = 0; slot < slots.size(); ++slot) slots[slot].data = data + offsets[slot];
  }

  // A slot's first `length` keys lie in this many dense runs.
  int64_t runs(size_t slot) const { return format.is_time_major ? 1 : slots[slot].shape.count(0, kKeysAxis); }

  PlacedView run(size_t slot, int64_t index, int64_t length) const {
    const PlacedView& all = slots[slot];
    const int64_t per_key = all.count() / capacity / runs(slot);
    return {{all.dtype, {length * per_key}, all.as<char>() + index * capacity * per_key * size_of(all.dtype)},
            all.on_device};
  }

  // Between a slot and a host tensor in its format, with no room to spare.
  void transfer(core::Context& context, size_t slot, const core::Tensor& packed, int64_t length, bool stores) const {
    for (int64_t index = 0; index < runs(slot); ++index) {
      const PlacedView held = run(slot, index, length);
      const PlacedView host{{held.dtype, held.shape, packed.as<char>() + index * held.bytes()}};
      context.copy(stores ? held : host, stores ? host : held);
    }
  }

  core::Tensor read(size_t slot, int64_t length) {
    const core::Shape& of = states[slot].shape;
    const core::Tensor packed(format.dtype, format.is_time_major ? core::Shape{length, of[0], of[1], of[3]}
                                                                 : core::Shape{of[0], of[1], length, of[3]});
    const std::lock_guard lock(mutex);
    if (!reader) reader.emplace(whole->engine);
    transfer(*reader, slot, packed, length, false);
    return (format.is_time_major ? core::lower::transposed(packed, {1, 2, 0, 3}) : packed)
        .converted(states[slot].dtype);
  }

  const std::shared_ptr<Compiled> whole;
  const core::lower::CacheFormat format;
  const std::vector<core::View> states;
  const int64_t capacity;
  core::Buffer buffer;
  std::vector<PlacedView> slots;
  std::mutex mutex;
  std::optional<core::Context> reader;
};

Caches::Caches(const Stepper& stepper)
    : whole_(stepper.whole), format_(cache_format(*whole_)), length_of_(stepper.plan->cached->length_of) {
  const std::vector<core::streaming::StateInfo>& states = stepper.plan->split.states;
  slot_of_.resize(states.size(), -1);
  for (const core::lower::Tie& tie : stepper.plan->cached->caches) {
    states_.push_back(std::ranges::find(states, tie.input, &core::streaming::StateInfo::input) - states.begin());
    slot_of_[states_.back()] = static_cast<int>(states_.size()) - 1;
  }
}

void Caches::start(Stepper& stepper, std::span<const PlacedView> states) {
  core::Ints lengths(std::ranges::max(length_of_) + 1, -1);
  std::vector<core::View> sizes;
  for (size_t slot = 0; slot < states_.size(); ++slot) {
    core::View& size = sizes.emplace_back(core::View{states[states_[slot]].dtype, states[states_[slot]].shape});
    int64_t& shared = lengths[length_of_[slot]];
    const int64_t own = std::exchange(size.shape[kKeysAxis], 0);
    require(shared < 0 || shared == own, "the caches hold {} and {} keys, but must be equally long", shared, own);
    shared = own;
  }
  const int64_t longest = std::ranges::max(lengths);
  const bool can_reuse = block_.use_count() == 1 && block_->capacity >= longest &&
                         std::ranges::equal(sizes, block_->states, {}, &core::View::shape, &core::View::shape);
  if (!can_reuse) block_ = std::make_shared<Block>(whole_, format_, sizes, std::max(2 * longest, kLeastCapacity));
  lengths_ = std::move(lengths);
  appended_ = 0;
  for (size_t slot = 0; slot < states_.size(); ++slot) {
    if (length(slot) == 0) continue;
    const core::Tensor given = stepper.to_host(states[states_[slot]]).converted(format_.dtype);
    block_->transfer(stepper.copier(), slot,
                     format_.is_time_major ? core::lower::transposed(given, {2, 0, 1, 3}) : given, length(slot), true);
  }
  stepper.copier().wait();
}

void Caches::reserve(Stepper& stepper, int64_t capacity) {
  if (capacity <= block_->capacity) return;
  auto grown = std::make_shared<Block>(whole_, format_, block_->states, std::max(2 * block_->capacity, capacity));
  for (size_t slot = 0; slot < states_.size(); ++slot) {
    for (int64_t index = 0; index < block_->runs(slot); ++index)
      stepper.copier().copy(grown->run(slot, index, length(slot)), block_->run(slot, index, length(slot)));
  }
  stepper.copier().wait();
  block_ = std::move(grown);
}

Runner& Caches::step(Stepper& stepper, Inputs inputs, std::span<PlacedView> states) {
  const core::lower::CachedModel& cached = *stepper.plan->cached;
  appended_ = cached.appended.value_or(0);
  if (!cached.appended) {
    const std::vector<core::streaming::StateInfo>& infos = stepper.plan->split.states;
    const auto tied = std::ranges::find(infos, cached.appended_input, &core::streaming::StateInfo::input);
    const core::Shape shape =
        tied != infos.end() ? states[tied - infos.begin()].shape : Access::view(inputs[cached.appended_input]).shape;
    appended_ = cached.appended_axis < shape.rank() ? shape[cached.appended_axis] : 0;  // the step refuses a wrong rank
  }
  reserve(stepper, std::ranges::max(lengths_) + appended_);
  for (size_t slot = 0; slot < states_.size(); ++slot) {
    PlacedView& past = states[states_[slot]] = {block_->states[slot], whole_->is_on_gpu()};
    past.shape[kKeysAxis] = length(slot);
    past.data = block_->buffer.data();
  }
  extras_.assign(block_->slots.begin(), block_->slots.end());
  for (int64_t& length : lengths_) extras_.push_back({{DType::i64, {1}, &length}});
  return stepper.step_with_caches(inputs, states, extras_);
}

void Caches::commit() {
  for (int64_t& length : lengths_) length += appended_;
}

std::function<core::Tensor(size_t)> Caches::snapshot() const {
  return [block = block_, lengths = lengths_, length_of = length_of_, slot_of = slot_of_](size_t state) {
    return block->read(slot_of[state], lengths[length_of[slot_of[state]]]);
  };
}

core::lower::CacheFormat cache_format(const Compiled& engine) {
  // What the GPU's attention kernels take.
  constexpr int64_t kHeadMultiple = 8, kLargestHead = 256;
  if (!engine.is_on_gpu()) return {DType::f32, false, 1, core::kMaxDimension};
  const core::Model& model = engine.model();
  const DType dtype = model.keep_fp32.empty() ? core::lower::narrow_dtype(model.precision) : DType::f32;
  return {dtype, true, kHeadMultiple, kLargestHead};
}

}  // namespace treadle::api
