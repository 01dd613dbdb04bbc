// What the order of one topic's messages tells: which came twice, which came late, and how many never came.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

constexpr int64_t kSecond = 1000000000;

// A message that two subscriptions match arrives twice. Equal payloads alone prove nothing.
class Duplicates {
 public:
  // Until this is called, messages are only remembered, which is cheaper than looking them up.
  void expect() {
    if (!expected_) seen_.insert(recent_.begin(), recent_.end());
    expected_ = true;
  }

  bool is_new(int64_t source_time, uint64_t sequence, std::string_view data) {
    if (source_time == 0) return true;
    uint64_t key = std::hash<std::string_view>()(data.substr(0, kHashedBytes));
    for (uint64_t part : {uint64_t(source_time), sequence, uint64_t(data.size())}) key = (key ^ part) * 0x100000001b3;
    if (expected_ && !seen_.insert(key).second) return false;
    recent_.push_back(key);
    if (recent_.size() > kRemembered) {
      if (expected_) seen_.erase(recent_.front());
      recent_.pop_front();
    }
    return true;
  }

 private:
  static constexpr size_t kHashedBytes = 256, kRemembered = 8192;
  bool expected_ = false;
  std::deque<uint64_t> recent_;
  std::unordered_set<uint64_t> seen_;
};

class Publisher {
 public:
  int64_t last_arrival = 0;

  // How many more of its messages are missing, now that this one has come. 0 is no sequence number.
  uint64_t count_missing(uint64_t sequence) {
    if (first_ == 0) first_ = sequence;
    if (sequence == 0 || sequence < first_) return 0;
    highest_ = std::max(highest_, sequence);
    uint64_t sent = highest_ - first_ + 1;
    uint64_t missing = sent - std::min(sent, ++accounted_);
    accounted_ += missing;
    return missing;
  }

  // Says that it appeared while we were listening, and so may have started at any time from `earliest` on.
  void expect_start(int64_t earliest) { earliest_start_ = earliest; }

  struct MissedStart {
    int64_t count = 0, begin = 0, end = 0;
  };

  // What it sent before its first message reached us, once its rate shows that it had only just started. A publisher
  // that was merely discovered late has too high a sequence number for that.
  MissedStart missed_start(int64_t arrival, int64_t source_time) {
    if (first_arrival_ == 0) {
      first_arrival_ = arrival;
      first_source_time_ = source_time;
    }
    if (!earliest_start_ || is_start_counted_ || first_ <= 1) return {};
    if (highest_ - first_ < std::min(first_ - 1, kPeriodsForRate)) return {};  // a short burst shows no rate
    if (arrival - first_arrival_ > kLongestWait || source_time <= first_source_time_) return {};
    double period = double(source_time - first_source_time_) / (highest_ - first_);
    double age = period * (first_ - 1);
    if (age > first_arrival_ - earliest_start_) return {};
    is_start_counted_ = true;
    return {int64_t(first_ - 1), first_arrival_ - int64_t(age), first_arrival_};
  }

  // How long this message was held back, or 0. While DDS repairs a loss, it holds back all that follows.
  // Only changes of the delay count, so the publisher's clock need not agree with ours.
  int64_t held_back(int64_t arrival, int64_t source_time) {
    if (source_time <= 0) return 0;
    int64_t delay = arrival - source_time;
    bool is_first = last_arrival == 0;
    if (is_first || delay <= usual_delay_ + kJitter) {
      usual_delay_ = is_first || delay < usual_delay_ ? delay : usual_delay_ + (delay - usual_delay_) / 64;
      late_since_ = 0;
      return 0;
    }
    if (late_since_ == 0) late_since_ = arrival;
    int64_t wait = delay - usual_delay_;
    if (wait > kLongestWait || arrival - late_since_ > kLongestWait) {  // one of the clocks has stepped
      usual_delay_ = delay;
      return 0;
    }
    return wait;
  }

 private:
  static constexpr int64_t kJitter = kSecond / 4, kLongestWait = 30 * kSecond;
  static constexpr uint64_t kPeriodsForRate = 8;
  uint64_t first_ = 0, highest_ = 0, accounted_ = 0;
  int64_t usual_delay_ = 0, late_since_ = 0;
  int64_t earliest_start_ = 0, first_arrival_ = 0, first_source_time_ = 0;
  bool is_start_counted_ = false;
};

// An overflow shows both as a gap in sequence numbers and as a surplus of arrivals, but not always in the same take.
class LossTally {
 public:
  // How many more messages are known to be lost.
  int64_t add(int64_t gaps, int64_t surplus, bool is_settled) {
    int64_t before = std::max(gaps_, surplus_);
    int64_t lost = std::max(gaps_ += gaps, surplus_ += surplus) - before;
    if (is_settled) gaps_ = surplus_ = 0;
    return lost;
  }

 private:
  int64_t gaps_ = 0, surplus_ = 0;
};

class Publishers {
 public:
  Publisher& find(std::string_view gid) {
    uint64_t key = std::hash<std::string_view>()(gid.substr(0, kGidSize));
    if (by_gid_.size() >= kMost && !by_gid_.count(key)) {  // publishers come and go
      auto is_older = [](const auto& a, const auto& b) { return a.second.last_arrival < b.second.last_arrival; };
      by_gid_.erase(std::min_element(by_gid_.begin(), by_gid_.end(), is_older));
    }
    return by_gid_[key];
  }

 private:
  static constexpr size_t kMost = 1024, kGidSize = 16;  // Humble pads a GID to 24 bytes
  std::unordered_map<uint64_t, Publisher> by_gid_;
};
