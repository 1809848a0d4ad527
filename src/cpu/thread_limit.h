#pragma once

namespace treadle::core::cpu {

// While it lives, the kernels that this thread runs use at most this many threads, its own among them. It is for
// callers who know that the other cores are busy with work that the engine's pool cannot see.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

}  // namespace treadle::core::cpu
