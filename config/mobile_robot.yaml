# For a slow indoor robot. Keep the bumper entry that fits yours.
triggers:
  - {type: hard_brake, topic: odom, threshold: 0.3, window: 0.25, backward_time: 15, forward_time: 5, cooldown: 5}
  # iRobot Create 3 and TurtleBot 4
  - {type: bumper_crash, topic: hazard_detection, field: "detections[].type", pressed: 1, backward_time: 30, forward_time: 10}
  # Kobuki
  - {type: bumper_crash, topic: events/bumper, field: state, pressed: 1, backward_time: 30, forward_time: 10}
  - {type: silence, topic: scan, timeout: 2, backward_time: 15, forward_time: 5}
  - {type: drive_event}
output: {min_free: 1GB}
