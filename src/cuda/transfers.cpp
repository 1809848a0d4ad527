#include "cuda/transfers.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>

#include "cpu/thread_pool.h"
#include "cuda/ops/walk.h"
#include "cuda/target.h"
#include "cuda/transfers.cuh"

namespace treadle::core::cuda {
namespace {

constexpr size_t kRoundBytes = 2 << 20;
constexpr size_t kMostStagingBytes = 32 << 20;
// Up to here a kernel that reads or writes the host's memory is done sooner than the copy engine.
constexpr size_t kMostMappedBytes = 256 << 10;
// Less does not repay waking the host's other threads.
constexpr size_t kFewestSharedBytes = 1 << 20;
constexpr size_t kTaskBytes = 64 << 10;
// The kernel counts a copy's units in 31 bits.
constexpr size_t kMostMoveBytes = 1 << 30;

size_t size_of(const Transfer& transfer) { return transfer.bytes * transfer.rows; }
size_t staged_size(const Transfer& transfer) { return round_up(size_of(transfer), kPackBytes); }

// Calls `take` with pieces that are not empty and have at most `most` bytes.
template <class Take>
void cut(const Transfer& whole, size_t most, const Take& take) {
  if (whole.bytes == 0) return;
  const size_t rows = std::max<size_t>(most / whole.bytes, 1);
  for (size_t row = 0; row < whole.rows; row += rows) {
    for (size_t byte = 0; byte < whole.bytes; byte += most) {
      take(Transfer{static_cast<char*>(whole.to) + row * whole.to_pitch + byte,
                    static_cast<const char*>(whole.from) + row * whole.from_pitch + byte,
                    std::min(most, whole.bytes - byte), std::min(rows, whole.rows - row), whole.to_pitch,
                    whole.from_pitch});
    }
  }
}

Move move_of(const Transfer& piece) {
  const uintptr_t offsets = reinterpret_cast<uintptr_t>(piece.to) | reinterpret_cast<uintptr_t>(piece.from) |
                            piece.bytes | (piece.rows > 1 ? piece.to_pitch | piece.from_pitch : 0);
  const int unit = common_power(static_cast<int64_t>(offsets), kPackBytes);
  return {static_cast<char*>(piece.to),
          static_cast<const char*>(piece.from),
          static_cast<int64_t>(piece.to_pitch),
          static_cast<int64_t>(piece.from_pitch),
          static_cast<uint32_t>(size_of(piece) / unit),
          Divisor(static_cast<int64_t>(piece.bytes / unit)),
          unit};
}

// A piece's two halves, when it passes through dense memory.
Transfer packed_to(char* dense, const Transfer& piece) {
  return {dense, piece.from, piece.bytes, piece.rows, piece.bytes, piece.from_pitch};
}
Transfer unpacked_from(const char* dense, const Transfer& piece) {
  return {piece.to, dense, piece.bytes, piece.rows, piece.to_pitch, piece.bytes};
}

// The GPU reads memory much faster than it reads the host's caches, so large uploads go past them.
void run_uncached(const Transfer& transfer) {
#ifdef __SSE2__
  for (size_t row = 0; row < transfer.rows; ++row) {
    char* to = static_cast<char*>(transfer.to) + row * transfer.to_pitch;
    const char* from = static_cast<const char*>(transfer.from) + row * transfer.from_pitch;
    size_t done = std::min(-reinterpret_cast<uintptr_t>(to) % 16, transfer.bytes);
    std::memcpy(to, from, done);
    for (; done + 16 <= transfer.bytes; done += 16)
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
    std::memcpy(to + done, from + done, transfer.bytes - done);
  }
  _mm_sfence();
#else
  transfer.run_on_host();
#endif
}

}  // namespace

Transfers::Transfers(CudaStream& stream, Target& target)
    : stream_(stream), target_(target), host_(target.memory().mapped()), device_(&target.memory()) {}

void Transfers::queue(std::span<const Transfer> transfers, Stream::Copy direction) {
  if (direction == Stream::Copy::within) return move_within(transfers);
  wanted_ = used_;
  for (const Transfer& transfer : transfers) wanted_ += staged_size(transfer);
  size_t bytes = 0;
  round_.clear();
  const auto end_round = [&] {
    if (bytes > 0) cross(round_, bytes, direction == Stream::Copy::to_device);
    round_.clear();
    bytes = 0;
  };
  for (const Transfer& transfer : transfers) {
    cut(transfer, kRoundBytes, [&](const Transfer& piece) {
      if (bytes + staged_size(piece) > kRoundBytes) end_round();
      round_.push_back(piece);
      bytes += staged_size(piece);
    });
  }
  end_round();
}

void Transfers::move_within(std::span<const Transfer> transfers) {
  // Enough blocks in all to fill the GPU.
  const int64_t most_blocks = 8 * int64_t{target_.gpu().multiprocessors};
  MoveArgs args;
  int64_t count = 0, units = 0;
  const auto launch = [&] {
    const int64_t blocks = std::min(divide_up(units, kWalkThreads), divide_up(most_blocks, count));
    stream_.launch(target_.transfer_kernel(), {.grid = {blocks, count}, .threads = kWalkThreads}, args);
    count = 0;
    units = 0;
  };
  for (const Transfer& transfer : transfers) {
    cut(transfer, kMostMoveBytes, [&](const Transfer& piece) {
      if (count == kMovesAtOnce) launch();
      args.moves[count] = move_of(piece);
      units = std::max<int64_t>(units, args.moves[count++].units);
    });
  }
  if (count > 0) launch();
}

void Transfers::cross(std::span<const Transfer> round, size_t bytes, bool is_upload) {
  const size_t start = take_staging(bytes);
  char* const staged = host_.data() + start;
  const bool is_mapped = bytes <= kMostMappedBytes;
  // One run needs no kernel to put it in place.
  const bool is_direct = !is_mapped && round.size() == 1 && round[0].rows == 1;
  char* const dense = is_mapped || is_direct ? staged : device_.reserve(host_.size()) + start;
  host_side_.clear();
  device_side_.clear();
  size_t offset = 0;
  for (const Transfer& piece : round) {
    host_side_.push_back(is_upload ? packed_to(staged + offset, piece) : unpacked_from(staged + offset, piece));
    device_side_.push_back(is_upload ? unpacked_from(dense + offset, piece) : packed_to(dense + offset, piece));
    offset += staged_size(piece);
  }
  const auto copy_engine = [&](void* to, const void* from, size_t size) {
    stream_.copy(to, from, size, Stream::Copy::within);
  };

  if (is_upload) copy_on_host(host_side_, !is_mapped);
  if (is_upload && dense != staged) copy_engine(dense, staged, bytes);
  if (is_direct)
    copy_engine(device_side_[0].to, device_side_[0].from, round[0].bytes);
  else
    move_within(device_side_);
  if (is_upload) return;
  if (dense != staged) copy_engine(staged, dense, bytes);
  arrivals_.insert(arrivals_.end(), host_side_.begin(), host_side_.end());
  if (!is_mapped) downloads_.push_back({arrivals_.size(), stream_.mark()});
}

size_t Transfers::take_staging(size_t bytes) {
  constexpr size_t kAlignment = 256, kFewestBytes = 64 << 10;
  bytes = round_up(bytes, kAlignment);
  if (used_ + bytes > host_.size()) {
    finish();
    if (host_.size() < kMostStagingBytes)
      host_.reserve(std::clamp(std::max(wanted_ + wanted_ / 8, bytes), kFewestBytes, kMostStagingBytes));
  }
  used_ += bytes;
  return used_ - bytes;
}

void Transfers::copy_on_host(std::span<const Transfer> transfers, bool bypasses_caches) {
  const auto run = [&](const Transfer& transfer) { bypasses_caches ? run_uncached(transfer) : transfer.run_on_host(); };
  size_t bytes = 0;
  for (const Transfer& transfer : transfers) bytes += size_of(transfer);
  if (bytes < kFewestSharedBytes) {
    for (const Transfer& transfer : transfers) run(transfer);
    return;
  }
  tasks_.clear();
  for (const Transfer& transfer : transfers)
    cut(transfer, kTaskBytes, [&](const Transfer& piece) { tasks_.push_back(piece); });
  target_.host_threads().run(std::ssize(tasks_), [&](int64_t task, int) { run(tasks_[task]); });
}

void Transfers::finish() {
  // After a failure their memory may be gone.
  const auto forget = [](Transfers* self) {
    self->downloads_.clear();
    self->arrivals_.clear();
  };
  const std::unique_ptr<Transfers, decltype(forget)> guard(this, forget);
  size_t done = 0;
  for (const Download& download : downloads_) {
    stream_.await(download.mark);
    copy_on_host(std::span(arrivals_).subspan(done, download.end - done));
    done = download.end;
  }
  stream_.await(stream_.mark());
  copy_on_host(std::span(arrivals_).subspan(done));
  used_ = 0;
}

}  // namespace treadle::core::cuda
