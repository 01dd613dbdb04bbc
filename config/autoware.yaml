# For a vehicle that runs Autoware.
triggers:
  - {type: hard_brake, topic: vehicle/status/velocity_status, field: longitudinal_velocity}
  - {type: swerve, topic: vehicle/status/steering_status, field: steering_tire_angle, threshold: 0.15}  # rad
  # From autonomous to manual or disengaged.
  - {type: emergency_mode, name: disengagement, topic: vehicle/status/control_mode, field: mode, from: 1, to: [4, 5]}
  # A minimum risk manoeuvre goes from normal to operating.
  - {type: emergency_mode, topic: api/fail_safe/mrm_state, field: state, from: 1, to: 2}
  - {type: drive_event}
