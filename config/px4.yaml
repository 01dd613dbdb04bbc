# For a vehicle that runs PX4. From 1.16 on, a topic's name may end in its version, as in vehicle_status_v1.
# `smart_recorder init` finds those names.
triggers:
  - {type: condition, name: failsafe, description: the autopilot is in failsafe, topic: fmu/out/vehicle_status, when: msg.failsafe}
  # Critical, emergency or failed.
  - {type: condition, name: battery_critical, topic: fmu/out/battery_status, when: "msg.warning in [2, 3, 4]", cooldown: 60}
