#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "request.h"

namespace treadle::triton {

// Requests that wait for a worker. Triton's own batcher joins only along a first axis, and only equal shapes.
class Queue {
 public:
  // Waits while the queue is full, which leaves further requests with Triton and under its queue policy.
  void push(std::unique_ptr<Request> request) {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return waiting_.size() < kCapacity; });
    waiting_.push_back(std::move(request));
    lock.unlock();
    has_work_.notify_one();
  }

  // Whatever is waiting, up to `most`, so that no request waits for company. None after a stop or a time-out.
  Requests take(size_t most, const std::stop_token& stop, std::chrono::seconds timeout) {
    std::unique_lock lock(mutex_);
    has_work_.wait_for(lock, stop, timeout, [&] { return !waiting_.empty(); });
    Requests taken;
    for (; !waiting_.empty() && taken.size() < most; waiting_.pop_front()) taken.push_back(std::move(waiting_.front()));
    has_room_.notify_all();
    return taken;
  }

  static constexpr size_t kCapacity = 256;

 private:
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable has_room_;
  std::deque<std::unique_ptr<Request>> waiting_;
};

}  // namespace treadle::triton
