// The read-only rosbag2 storage plugin `hyperframe`. It decodes nothing: the messages come from the Python reader.
#include <algorithm>
#include <filesystem>
#include <memory>
#include <regex>

#include <pluginlib/class_list_macros.hpp>
#include <rosbag2_storage/logging.hpp>
#include <rosbag2_storage/metadata_io.hpp>
#include <rosbag2_storage/ros_helper.hpp>
#include <rosbag2_storage/storage_interfaces/read_only_interface.hpp>

#include "cursor.hpp"

// Each of these headers came with the release that changed the interface.
#if __has_include(<rosbag2_storage/message_definition.hpp>)
#define SINCE_IRON
#endif
#if __has_include(<rosbag2_storage/qos.hpp>)
#define SINCE_JAZZY
#endif

namespace smart_recorder {
namespace {

namespace fs = std::filesystem;
using rosbag2_storage::StorageFilter;
using rosbag2_storage::storage_interfaces::IOFlag;
using Names = std::vector<std::string>;

bool has_segments(const fs::path& path) {
  const auto is_segment = [](const fs::path& file) { return file.extension() == ".hyf"; };
  return fs::is_directory(path) ? std::any_of(fs::directory_iterator(path), {}, is_segment) : is_segment(path);
}

bool is_named(const std::string& topic, const Names& names, const std::string& pattern) {
  if (std::find(names.begin(), names.end(), topic) != names.end()) return true;
  return !pattern.empty() && std::regex_match(topic, std::regex(pattern));
}

// What a filter says of one kind of topic.
struct Lists {
  const Names &included, &excluded;
};

bool passes(const std::string& topic, Lists lists, const std::string& pattern, const std::string& excluded_pattern) {
  if (is_named(topic, lists.excluded, excluded_pattern)) return false;
  return (lists.included.empty() && pattern.empty()) || is_named(topic, lists.included, pattern);
}

#if defined(SINCE_JAZZY)
Lists lists_for(const std::string& topic, const StorageFilter& filter, long) {
  const bool is_service = fs::path(topic).filename() == "_service_event";
  if (is_service) return {filter.services_events, filter.exclude_service_events};
  return {filter.topics, filter.exclude_topics};
}

// This overload exists only where the filter has lists for actions, which came after Jazzy.
template <typename Filter, typename = decltype(Filter::actions_interfaces)>
Lists lists_for(const std::string& topic, const Filter& filter, int) {
  const bool is_action = topic.find("/_action/") != std::string::npos;
  if (is_action) return {filter.actions_interfaces, filter.exclude_actions_interfaces};
  return lists_for(topic, filter, 0L);
}

bool passes(const std::string& topic, const StorageFilter& filter) {
  return passes(topic, lists_for(topic, filter, 0), filter.regex, filter.regex_to_exclude);
}
#elif defined(SINCE_IRON)
bool passes(const std::string& topic, const StorageFilter& filter) {
  return passes(topic, {filter.topics, {}}, filter.topics_regex, filter.topics_regex_to_exclude);
}
#else
bool passes(const std::string& topic, const StorageFilter& filter) {
  return passes(topic, {filter.topics, {}}, "", "");
}
#endif

}  // namespace

class HyperframeStorage : public rosbag2_storage::storage_interfaces::ReadOnlyInterface {
 public:
  void open(const rosbag2_storage::StorageOptions& options, IOFlag) override {
    // With no storage named, rosbag2 offers us every file first, and keeps quiet about why we refuse it.
    const bool is_offer = options.storage_id.empty();
    if (is_offer && !has_segments(options.uri)) throw std::runtime_error(options.uri + " holds no hyperframes");
    try {
      cursor_ = std::make_unique<Cursor>(options.uri);
    } catch (const std::runtime_error& error) {
      if (is_offer) ROSBAG2_STORAGE_LOG_ERROR_STREAM(error.what());
      throw;
    }
    metadata_ = rosbag2_storage::MetadataIo().deserialize_metadata(cursor_->metadata);
    metadata_.bag_size = cursor_->size;
    metadata_.relative_file_paths = {options.uri};
    for (auto& file : metadata_.files) file.path = options.uri;
  }

  rosbag2_storage::BagMetadata get_metadata() override { return metadata_; }
  std::string get_relative_file_path() const override { return metadata_.relative_file_paths.at(0); }
  uint64_t get_bagfile_size() const override { return metadata_.bag_size; }
  std::string get_storage_identifier() const override { return "hyperframe"; }

  std::vector<rosbag2_storage::TopicMetadata> get_all_topics_and_types() override {
    std::vector<rosbag2_storage::TopicMetadata> topics;
    for (const auto& entry : metadata_.topics_with_message_count) topics.push_back(entry.topic_metadata);
    return topics;
  }

  void set_filter(const StorageFilter& filter) override {
    cursor_->select([&filter](const std::string& topic) { return passes(topic, filter); });
  }

  void reset_filter() override { set_filter({}); }
  void seek(const rcutils_time_point_value_t& time) override { cursor_->seek(time); }
  bool has_next() override { return cursor_->has_next(); }

  std::shared_ptr<rosbag2_storage::SerializedBagMessage> read_next() override {
    const Cursor::Message read = cursor_->next();
    auto message = std::make_shared<rosbag2_storage::SerializedBagMessage>();
    message->topic_name = cursor_->topics.at(read.topic);
    message->serialized_data = rosbag2_storage::make_serialized_message(read.data.data(), read.data.size());
#ifdef SINCE_JAZZY
    message->recv_timestamp = read.time;
    message->send_timestamp = read.publish_time;
#else
    message->time_stamp = read.time;
#endif
    return message;
  }

#ifdef SINCE_IRON
  bool set_read_order(const rosbag2_storage::ReadOrder& order) override {
    return !order.reverse && order.sort_by != rosbag2_storage::ReadOrder::PublishedTimestamp;
  }

  void get_all_message_definitions(std::vector<rosbag2_storage::MessageDefinition>& definitions) override {
    definitions.clear();
    for (const auto& [type, encoding, text, hash] : cursor_->definitions) {
      definitions.push_back({type, encoding, text, hash});
    }
  }
#endif

 private:
  std::unique_ptr<Cursor> cursor_;
  rosbag2_storage::BagMetadata metadata_;
};

}  // namespace smart_recorder

PLUGINLIB_EXPORT_CLASS(smart_recorder::HyperframeStorage, rosbag2_storage::storage_interfaces::ReadOnlyInterface)
