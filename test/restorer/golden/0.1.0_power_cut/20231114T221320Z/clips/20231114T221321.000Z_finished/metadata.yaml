rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1700000000500000000
  duration:
    nanoseconds: 1000000000
  message_count: 24
  topics_with_message_count:
  - topic_metadata:
      name: /latched
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 1\n  reliability: 1\n  durability: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness: 1\n  liveliness_lease_duration:\n    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions: false"
      type_description_hash: ''
    message_count: 1
  - topic_metadata:
      name: /small
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: ''
    message_count: 11
  - topic_metadata:
      name: /large
      type: sensor_msgs/msg/CompressedImage
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: ''
    message_count: 11
  - topic_metadata:
      name: /smart_recorder/intervals
      type: smart_recorder/msg/Interval
      serialization_format: cdr
      offered_qos_profiles: ''
      type_description_hash: ''
    message_count: 1
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - 20231114T221321.000Z_finished_0.mcap
  files:
  - path: 20231114T221321.000Z_finished_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1700000000500000000
    duration:
      nanoseconds: 1000000000
    message_count: 24
    topic_counts: 1 11 11 1
  custom_data: null
  ros_distro: ''
