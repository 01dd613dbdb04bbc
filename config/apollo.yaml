# Apollo's thresholds. A smart_recorder_config.pb.txt is laid over this file, which supplies the topics and fields.
# In a recording of Apollo's own, the triggers watch its channels and fields instead; see docs/spec/apollo.md.
# Apollo compares two means of 10 samples. For that, add `window_samples: 10` to hard_brake and swerve.
triggers:
  - {type: drive_event}
  - {type: emergency_mode}
  - {type: hard_brake, topic: odom, field: twist.twist.linear.x, threshold: 10}
  - {type: swerve, topic: smart_recorder/chassis, field: steering_percentage, threshold: 10}
  - {type: bumper_crash}
  - {type: regular_interval, enabled: false, period: 300}
  - {type: small_topics}
