rosbag2_bagfile_information:
  version: 8
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1700000000100000000
  duration:
    nanoseconds: 1900000000
  message_count: 22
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
    message_count: 20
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
  - continuous_0.mcap
  files:
  - path: continuous_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1700000000100000000
    duration:
      nanoseconds: 1900000000
    message_count: 22
    topic_counts: 1 20 1
  custom_data: null
  ros_distro: ''
