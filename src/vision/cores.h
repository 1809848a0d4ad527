#pragma once

#include <atomic>

namespace treadle::core::vision {

// The threads that a pipeline may still start. Work on whole files and work within one page draw on the same count.
class Cores {
 public:
  // The caller's own thread is one of `total`.
  explicit Cores(int total) : total_(total), idle_(total - 1) {}

  int total() const { return total_; }
  int idle() const { return idle_; }
  bool try_take() {
    int idle = idle_;
    while (idle > 0 && !idle_.compare_exchange_weak(idle, idle - 1)) {
    }
    return idle > 0;
  }
  void take() { --idle_; }
  void give() { ++idle_; }

 private:
  int total_;
  std::atomic<int> idle_;
};

// Gives back a core that was taken.
class CoreLease {
 public:
  explicit CoreLease(Cores& cores) : cores_(cores) {}
  CoreLease(const CoreLease&) = delete;
  CoreLease& operator=(const CoreLease&) = delete;
  ~CoreLease() { cores_.give(); }

 private:
  Cores& cores_;
};

}  // namespace treadle::core::vision
