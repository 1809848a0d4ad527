#include "vision/file_run.h"

#include <condition_variable>
#include <map>
#include <thread>

#include "vision/frames.h"

namespace treadle::core::vision {
namespace {

constexpr size_t kMostFramesInBatch = 256;
constexpr std::chrono::milliseconds kStreamPause{2};

int64_t pixels_of(const Frame& frame) { return frame.picture.count() / 3; }

class FileRun {
 public:
  // The caller only consumes, so its core goes to a worker.
  FileRun(Chain& chain, std::span<const std::string> paths) : chain_(chain), reader_(paths) { chain_.cores().give(); }

  ~FileRun() {
    stop(nullptr);
    for (std::thread& worker : workers_) worker.join();
    chain_.cores().take();
  }

  void consume_all(const std::function<void(const Frame&)>& consume) {
    chain_.cores().take();
    start_worker();
    for (int64_t number = 0;; ++number) {
      std::unique_lock lock(mutex_);
      finished_one_.wait(lock, [&] { return finished_.contains(number) || working_ == 0 || failure_; });
      if (failure_) std::rethrow_exception(failure_);
      const auto next = finished_.extract(number);
      if (!next) return;
      finished_pixels_ -= pixels_of(next.mapped());
      lock.unlock();
      consumed_one_.notify_one();
      consume(next.mapped());
    }
  }

 private:
  struct Batch {
    std::vector<Frame> frames;
    std::vector<int64_t> numbers;
    int64_t pixels = 0;
  };

  // On a core that has been taken for it.
  void start_worker() {
    auto lease = std::make_unique<CoreLease>(chain_.cores());
    const std::lock_guard lock(mutex_);
    if (is_stopped_) return;
    workers_.emplace_back([this, lease = std::move(lease)] {
      try {
        work();
      } catch (...) {
        stop(std::current_exception());
      }
      const std::lock_guard lock(mutex_);
      --working_;
      finished_one_.notify_one();
    });
    ++working_;
  }

  void stop(const std::exception_ptr& failure) {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    if (!failure_) failure_ = failure;
    consumed_one_.notify_all();
  }

  void work() {
    for (Batch batch = gather(); !batch.frames.empty(); batch = gather()) {
      run_each_or_all(batch.frames, [&](std::span<Frame* const> frames) {
        with_targets(frames, [&](std::span<const Target> targets) { chain_.run(targets); });
      });
      std::unique_lock lock(mutex_);
      for (size_t i = 0; i < batch.frames.size(); ++i) finished_.emplace(batch.numbers[i], std::move(batch.frames[i]));
      finished_pixels_ += batch.pixels;
      finished_one_.notify_one();
      // The frame that the consumer waits for is always with a worker that is not waiting here.
      const int64_t limit = 2 * chain_.cores().total() * batch.pixels;
      consumed_one_.wait(lock, [&] { return finished_pixels_ <= limit || is_stopped_; });
      consumed_one_.notify_one();
    }
  }

  // Empty at the end.
  Batch gather() {
    Batch batch;
    while (batch.pixels < chain_.batch_pixels() && batch.frames.size() < kMostFramesInBatch && !is_stopped_) {
      std::unique_lock lock(reader_mutex_);
      std::optional<PendingFrame> pending = reader_.next();
      const bool has_ended = reader_.has_ended();
      if (pending) batch.numbers.push_back(taken_++);
      lock.unlock();
      if (pending) {
        if (!has_ended && chain_.cores().try_take()) start_worker();
        batch.pixels += pixels_of(batch.frames.emplace_back(std::move(*pending).finish()));
      } else if (has_ended || !batch.frames.empty()) {
        break;
      } else {
        std::this_thread::sleep_for(kStreamPause);
      }
    }
    return batch;
  }

  Chain& chain_;

  std::mutex reader_mutex_;
  FrameReader reader_;
  int64_t taken_ = 0;

  std::mutex mutex_;
  std::condition_variable finished_one_, consumed_one_;
  std::map<int64_t, Frame> finished_;
  int64_t finished_pixels_ = 0;
  std::vector<std::thread> workers_;
  int working_ = 0;
  std::atomic<bool> is_stopped_ = false;
  std::exception_ptr failure_;
};

}  // namespace

void run_files(Chain& chain, std::span<const std::string> paths, const std::function<void(const Frame&)>& consume) {
  FileRun(chain, paths).consume_all(consume);
}

}  // namespace treadle::core::vision
