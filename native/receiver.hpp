// The subscriptions of one node, by topic: waits for them, and takes all their messages at once.
#pragma once

#include <map>
#include <memory>

#include "subscription.hpp"

// One topic may need several subscriptions, one for each class of QoS that its publishers offer.
class Topic {
 public:
  std::map<int, std::unique_ptr<Subscription>> subscriptions;
  Duplicates duplicates;
  Publishers publishers;

  void take(int64_t number, Taken& taken) {
    int64_t now = wall_time(), uncounted = 0;
    Shortfall lost{number, 0, now, now}, held_back{number, 0, now, 0};
    int64_t previous = last_arrival_ ? last_arrival_ : last_take_;
    bool is_settled = true;
    for (auto& [key, subscription] : subscriptions) {
      samples_.clear();
      int64_t missing = subscription->take(taken, duplicates, samples_);
      for (auto& sample : samples_) {
        if (sample.is_new) add(number, sample, taken, lost, held_back);
      }
      if (!samples_.empty() && !Subscription::sequence_of(samples_.back().info)) {
        missing += subscription->take_reported_losses();
      }
      uncounted = std::max(uncounted, missing);
      is_settled = is_settled && subscription->is_settled();
    }
    if (uncounted > lost.count) lost.begin = std::min(lost.begin, previous);
    lost.count = tally_.add(lost.count, uncounted, is_settled);
    if (lost.count) taken.lost.push_back(lost);
    if (held_back.count) taken.held_back.push_back(held_back);
    last_take_ = now;
  }

 private:
  void add(int64_t number, Subscription::Sample& sample, Taken& taken, Shortfall& lost, Shortfall& held_back) {
    Row& row = sample.row;
    row.channel = number;
    auto& gid = sample.info.publisher_gid.data;
    Publisher& publisher = publishers.find({reinterpret_cast<const char*>(gid), sizeof gid});
    if (uint64_t missing = publisher.count_missing(Subscription::sequence_of(sample.info))) {
      lost.count += missing;
      lost.begin = std::min(lost.begin, publisher.last_arrival);
    }
    if (auto start = publisher.missed_start(row.time, row.publish_time); start.count) {
      taken.lost.push_back({number, start.count, start.begin, start.end});
    }
    if (int64_t wait = publisher.held_back(row.time, row.publish_time)) {
      ++held_back.count;
      held_back.begin = std::min(held_back.begin, row.time - wait);
      held_back.end = std::max(held_back.end, row.time);
    }
    publisher.last_arrival = last_arrival_ = row.time;
    taken.rows.push_back(row);
  }

  LossTally tally_;
  std::vector<Subscription::Sample> samples_;
  int64_t last_arrival_ = 0, last_take_ = wall_time();
};

struct Wake {
  bool should_take = false, has_graph_changed = false;
};

// For one thread. The node must outlive it.
class Receiver {
 public:
  explicit Receiver(rcl_node_t* node) : node_(node) {
    check(rcl_guard_condition_init(&alarm_.guard, node->context, rcl_guard_condition_get_default_options()));
    rcl_ret_t result = rcl_wait_set_init(&wait_set_, 0, 2, 0, 0, 0, 0, node->context, rcl_get_default_allocator());
    if (result != RCL_RET_OK) ignore(rcl_guard_condition_fini(&alarm_.guard));
    check(result);
  }

  ~Receiver() {
    topics_.clear();
    ignore(rcl_wait_set_fini(&wait_set_));
    ignore(rcl_guard_condition_fini(&alarm_.guard));
  }

  void subscribe(int64_t number, int key, const rosidl_message_type_support_t* type, const char* name,
                 const rmw_qos_profile_t& qos) {
    auto subscription = std::make_unique<Subscription>(node_, alarm_, type, name, qos);
    Topic& topic = topics_[number];
    if (!topic.subscriptions.empty()) topic.duplicates.expect();
    topic.subscriptions[key] = std::move(subscription);
  }

  void unsubscribe(int64_t number, int key) {
    auto topic = topics_.find(number);
    if (topic == topics_.end()) return;
    topic->second.subscriptions.erase(key);
    if (topic->second.subscriptions.empty()) topics_.erase(topic);
  }

  void expect_start(int64_t number, std::string_view gid, int64_t earliest) {
    auto topic = topics_.find(number);
    if (topic != topics_.end()) topic->second.publishers.find(gid).expect_start(earliest);
  }

  void set_heartbeat(int64_t number, bool is_heartbeat) {
    auto topic = topics_.find(number);
    if (topic == topics_.end()) return;
    for (auto& [key, subscription] : topic->second.subscriptions) subscription->is_heartbeat = is_heartbeat;
  }

  // Returns early if a history is filling up, and on request when any message comes or the graph changes.
  // A change of the graph that is not asked for is kept for a later call.
  Wake wait(int64_t timeout, bool for_any_message, bool for_graph) {
    alarm_.on_any_message = for_any_message;
    auto should_take = [&] { return alarm_.has_rung || (for_any_message && alarm_.has_messages); };
    if (should_take()) timeout = 0;
    check(rcl_wait_set_clear(&wait_set_));
    check(rcl_wait_set_add_guard_condition(&wait_set_, &alarm_.guard, nullptr));
    const rcl_guard_condition_t* graph = rcl_node_get_graph_guard_condition(node_);
    if (for_graph) check(rcl_wait_set_add_guard_condition(&wait_set_, graph, nullptr));
    rcl_ret_t result = rcl_wait(&wait_set_, std::max<int64_t>(0, timeout));
    alarm_.on_any_message = false;
    if (result != RCL_RET_TIMEOUT) check(result);
    return {should_take(), result == RCL_RET_OK && for_graph && wait_set_.guard_conditions[1]};
  }

  void take(Taken& taken) {
    alarm_.has_rung = alarm_.has_messages = false;
    for (auto& [number, topic] : topics_) topic.take(number, taken);
  }

 private:
  rcl_node_t* node_;
  Alarm alarm_;
  rcl_wait_set_t wait_set_ = rcl_get_zero_initialized_wait_set();
  std::map<int64_t, Topic> topics_;
};
