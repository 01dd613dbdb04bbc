// A position in a recording, which seeks and filters as rosbag2 asks. It needs none of rosbag2's headers.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "reader_process.hpp"

namespace smart_recorder {

class Cursor {
 public:
  struct Definition {
    std::string type, encoding, text, hash;
  };

  struct Message {
    size_t topic;  // its place in `topics`
    int64_t time, publish_time;
    std::string_view data;  // valid until the cursor is next used
  };

  std::string metadata;  // as YAML
  uint64_t size;
  std::vector<std::string> topics;
  std::vector<Definition> definitions;

  explicit Cursor(const std::string& path) : reader_(path) {
    Reply reply = reader_.ask("describe");
    const auto text = [&reply] { return std::string(reply.text()); };
    metadata = text();
    size = reply.number();
    for (int64_t count = reply.number(); count > 0; --count) topics.push_back(text());
    while (!reply.empty()) definitions.push_back({text(), text(), text(), text()});
    wanted_.assign(topics.size(), '1');
  }

  void seek(int64_t time) {
    time_ = time;
    given_.clear();
    restart();
  }

  // Reading goes on from the last message that was given.
  void select(const std::function<bool(const std::string&)>& is_wanted) {
    std::string wanted;
    for (const std::string& topic : topics) wanted += is_wanted(topic) ? '1' : '0';
    if (wanted != wanted_) restart();
    wanted_ = wanted;
  }

  // Throws where a damaged recording ends.
  bool has_next() {
    while (!next_) {
      if (block_.empty() && !load_block()) return false;
      const Message message{size_t(block_.number()), block_.number(), block_.number(), block_.text()};
      if (message.time == time_ && to_skip_[message.topic] > 0) {
        --to_skip_[message.topic];
      } else {
        next_ = message;
      }
    }
    return true;
  }

  Message next() {
    if (!has_next()) throw std::runtime_error("the recording has no more messages");
    const Message message = *next_;
    next_.reset();
    if (message.time != time_) {
      time_ = message.time;
      given_.clear();
      to_skip_.clear();
    }
    ++given_[message.topic];
    return message;
  }

 private:
  void restart() {
    is_started_ = false;
    block_ = Reply();
    next_.reset();
    to_skip_ = given_;
  }

  bool load_block() {
    const std::string request = is_started_ ? "more" : "read " + std::to_string(time_) + " " + wanted_;
    is_started_ = true;
    block_ = reader_.ask(request);
    return !block_.empty();
  }

  ReaderProcess reader_;
  std::string wanted_;  // a digit for each topic
  int64_t time_ = std::numeric_limits<int64_t>::min();
  std::map<size_t, size_t> given_, to_skip_;  // how many messages of each topic, among those at `time_`
  bool is_started_ = false;
  Reply block_;
  std::optional<Message> next_;
};

}  // namespace smart_recorder
