topics:
  exclude: []
  small: []
  large: []
triggers:
- type: drive_event
  name: drive_event
  enabled: true
  description: ''
  topic: /smart_recorder/drive_event
  backward_time: 30.0
  forward_time: 5.0
  priority: 0
  cooldown: 0.0
  field: null
- type: emergency_mode
  name: emergency_mode
  enabled: true
  description: ''
  topic: /smart_recorder/chassis
  backward_time: 25.0
  forward_time: 10.0
  priority: 0
  cooldown: 0.0
  field: driving_mode
  from:
  - '1'
  to:
  - '4'
- type: hard_brake
  name: hard_brake
  enabled: true
  description: ''
  topic: /odom
  backward_time: 25.0
  forward_time: 10.0
  priority: 0
  cooldown: 0.0
  field: twist.twist.linear.x
  scale: 1.0
  threshold: 3.5
  window: 1.0
  window_samples: null
- type: swerve
  name: swerve
  enabled: true
  description: ''
  topic: /smart_recorder/chassis
  backward_time: 15.0
  forward_time: 15.0
  priority: 0
  cooldown: 0.0
  field: steering_percentage
  scale: 1.0
  threshold: 25.0
  window: 1.0
  window_samples: null
- type: bumper_crash
  name: bumper_crash
  enabled: true
  description: ''
  topic: /smart_recorder/chassis
  backward_time: 60.0
  forward_time: 30.0
  priority: 100
  cooldown: 0.0
  field:
  - front_bumper
  - back_bumper
  pressed:
  - '2'
- type: small_topics
  name: small_topics
  enabled: true
  description: ''
  topic: null
  backward_time: 0.0
  forward_time: 0.0
  priority: 0
  cooldown: 0.0
spool:
  dir: null
  codec: fast
  window: 0.2
  segment_size: 64000000
  segment_time: 10.0
  max_size: 20000000000
  max_queue: 256000000
output:
  format: rosbag2
  storage: mcap
  segment_size: 1000000000
  segment_time: 2.0
  max_size: null
  min_free: null
udp: []
link:
  topics:
  - '*'
  codec: best
  window: 0.2
  max_rate: null
  prefix: null
cpus:
  recorder: []
  packer: []
  restorer: []
static_info:
  vehicle:
    name: ''
    brand: ''
    model: ''
    vin: ''
    config_files: []
  environment:
    map_name: ''
    temperature: null
  hardware:
    config_files: []
  software:
    image: ''
    commit: ''
    latest_route: ''
    config_files: []
  user:
    entity: ''
    driver: ''
    co_driver: ''
unclean_shutdown:
  enabled: true
  backward_time: 0.3
use_sim_time: false
max_backward_time: 100.0
max_clip_time: 300.0
min_restore_chunk: 5.0
reused_record_num: 0
trigger_log_file_path: null
on_clip: []
stop_timeout: 8.0
