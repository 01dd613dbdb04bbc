// A raw subscription that is drained in batches, on rcl's public API. Nothing here knows of Python.
//
// DDS keeps the messages until `take` is called. All that runs as one arrives is a callback, which notes the time.
// That gives true arrival times on any middleware, and a count of arrivals to set against the messages taken.
#pragma once

#include <rcl/error_handling.h>
#include <rcl/event.h>
#include <rcl/rcl.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "streams.hpp"

inline void check(rcl_ret_t result) {
  if (result == RCL_RET_OK) return;
  std::string cause = rcl_error_is_set() ? rcl_get_error_state()->message : "rcl error " + std::to_string(result);
  rcl_reset_error();
  throw std::runtime_error(cause);
}

inline void ignore(rcl_ret_t result) {
  if (result != RCL_RET_OK) rcl_reset_error();
}

inline int64_t wall_time() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// The layout of ROW in core/batch.py.
struct Row {
  int64_t channel, time, publish_time, order, block, offset, size;
};

// Messages that were lost, or else held back, from one time to another.
struct Shortfall {
  int64_t topic, count, begin, end;
};

// Small messages lie one after another in block 0. A larger one is taken straight into a block of its own.
class Taken {
 public:
  static constexpr size_t kLargestSmall = 16 << 10;
  std::vector<Row> rows;
  std::string small;
  std::vector<Shortfall> lost, held_back;

  virtual ~Taken() = default;
  // Adds a block. Null if there is no memory.
  virtual uint8_t* allocate(size_t size) = 0;
  virtual int64_t last_block() const = 0;
};

// Wakes the thread that waits, once.
class Alarm {
 public:
  rcl_guard_condition_t guard = rcl_get_zero_initialized_guard_condition();
  std::atomic<bool> on_any_message{false}, has_rung{false}, has_messages{false};

  void ring() {
    if (!has_rung.exchange(true)) ignore(rcl_trigger_guard_condition(&guard));
  }
};

class Subscription {
 public:
  std::atomic<bool> is_heartbeat{false};  // then its messages do not end a wait for any message

  Subscription(rcl_node_t* node, Alarm& alarm, const rosidl_message_type_support_t* type, const char* topic,
               const rmw_qos_profile_t& qos)
      : node_(node), alarm_(alarm), depth_(qos.depth) {
    rcl_subscription_options_t options = rcl_subscription_get_default_options();
    options.qos = qos;
    check(rcl_subscription_init(&handle_, node, type, topic, &options));
    has_event_ = rcl_subscription_event_init(&event_, &handle_, RCL_SUBSCRIPTION_MESSAGE_LOST) == RCL_RET_OK;
    rcl_reset_error();
    ignore(rcl_subscription_set_on_new_message_callback(&handle_, &Subscription::on_arrival, this));
  }

  ~Subscription() {
    ignore(rcl_subscription_set_on_new_message_callback(&handle_, nullptr, nullptr));
    if (has_event_) ignore(rcl_event_fini(&event_));
    ignore(rcl_subscription_fini(&handle_, node_));
  }

  struct Sample {
    Row row;
    rmw_message_info_t info;
    bool is_new;
  };

  // Empties the history into `taken` and `samples`. Returns how many messages it had no room for.
  int64_t take(Taken& taken, Duplicates& duplicates, std::vector<Sample>& samples) {
    int64_t emptied_at = 0;
    while (samples.size() < 2 * depth_) {  // bounded, or one flooded topic would starve the others
      int64_t now = wall_time();
      if (!take_one(taken, duplicates, samples, now)) {
        emptied_at = now;
        break;
      }
    }
    return date(samples, emptied_at);
  }

  // Whether `take` has reported all that was pushed out before the messages which it gave.
  bool is_settled() const { return !was_full_; }

  // How many messages DDS has reported lost in transport since the last call.
  int64_t take_reported_losses() {
    rmw_message_lost_status_t status{};
    if (has_event_) ignore(rcl_take_event(&event_, &status));
    return status.total_count_change;
  }

  static uint64_t sequence_of(const rmw_message_info_t& info) {
    uint64_t sequence = info.publication_sequence_number;
    return sequence == RMW_MESSAGE_INFO_SEQUENCE_NUMBER_UNSUPPORTED ? 0 : sequence;
  }

 private:
  struct Room {
    Taken* taken;
    uint8_t small[Taken::kLargestSmall];
  };

  static void on_arrival(const void* self, size_t count) {
    auto& subscription = *static_cast<Subscription*>(const_cast<void*>(self));
    size_t waiting;
    {
      std::lock_guard lock(subscription.mutex_);
      auto& arrivals = subscription.arrivals_;
      arrivals.insert(arrivals.end(), count, wall_time());
      for (; arrivals.size() > 4 * subscription.depth_; ++subscription.forgotten_) arrivals.pop_front();
      waiting = arrivals.size();
    }
    bool is_news = !subscription.is_heartbeat;
    if (is_news) subscription.alarm_.has_messages = true;
    if ((is_news && subscription.alarm_.on_any_message) || 4 * waiting >= subscription.depth_) subscription.alarm_.ring();
  }

  // The middleware asks for room once it knows the size, and fills it afterwards.
  static void* make_room(void*, size_t size, void* state) {
    auto& room = *static_cast<Room*>(state);
    return size <= Taken::kLargestSmall ? room.small : room.taken->allocate(size);
  }

  bool take_one(Taken& taken, Duplicates& duplicates, std::vector<Sample>& samples, int64_t now) {
    Room room;
    room.taken = &taken;
    rcl_serialized_message_t message = rmw_get_zero_initialized_serialized_message();
    message.buffer = room.small;
    message.buffer_capacity = Taken::kLargestSmall;
    message.allocator = rcutils_get_default_allocator();
    message.allocator.reallocate = make_room;
    message.allocator.deallocate = [](void*, void*) {};
    message.allocator.state = &room;
    rmw_message_info_t info = rmw_get_zero_initialized_message_info();
    if (rcl_take_serialized_message(&handle_, &message, &info, nullptr) != RCL_RET_OK) {
      rcl_reset_error();
      return false;
    }
    std::string_view data(reinterpret_cast<char*>(message.buffer), message.buffer_length);
    Row row{0, now, info.source_timestamp, 0, 0, 0, int64_t(data.size())};
    bool is_new = duplicates.is_new(info.source_timestamp, sequence_of(info), data);
    if (is_new && message.buffer == room.small) {
      row.offset = taken.small.size();
      taken.small += data;
    } else if (is_new) {
      row.block = taken.last_block();
    }
    samples.push_back({row, info, is_new});
    return true;
  }

  // Gives the samples their arrival times. Whatever had arrived when the history was found empty has been taken, or
  // was pushed out of it. Cyclone also announces a publisher's leaving, so a surplus is a loss only if it was full.
  int64_t date(std::vector<Sample>& samples, int64_t emptied_at) {
    std::lock_guard lock(mutex_);
    was_full_ = was_full_ || samples.size() >= depth_ || forgotten_;
    size_t surplus = 0;
    if (emptied_at) {
      int64_t now = wall_time();  // an arrival after that is from before the clock stepped back
      auto is_later = [&](int64_t time) { return emptied_at < time && time <= now; };
      size_t settled = std::find_if(arrivals_.begin(), arrivals_.end(), is_later) - arrivals_.begin();
      surplus = settled - std::min(settled, samples.size());
      arrivals_.erase(arrivals_.begin(), arrivals_.begin() + surplus);
    }
    for (Sample& sample : samples) {
      if (arrivals_.empty()) break;  // its callback is still to come, so it arrived just now
      sample.row.time = arrivals_.front();
      arrivals_.pop_front();
    }
    int64_t pushed_out = was_full_ ? surplus + forgotten_ : 0;
    was_full_ = was_full_ && (!emptied_at || forgotten_);  // those may have come after it was found empty
    forgotten_ = 0;
    return pushed_out;
  }

  rcl_node_t* node_;
  Alarm& alarm_;
  const size_t depth_;
  rcl_subscription_t handle_ = rcl_get_zero_initialized_subscription();
  rcl_event_t event_ = rcl_get_zero_initialized_event();
  bool has_event_ = false, was_full_ = false;
  std::mutex mutex_;  // guards the two below, which DDS's threads write
  std::deque<int64_t> arrivals_;
  size_t forgotten_ = 0;
};
