# For a robot that runs Nav2, on Humble or Jazzy. The limits suit Nav2's default speeds. See docs/guides/triggers.md.
triggers:
  # cmd_vel may be a Twist or a TwistStamped.
  - type: condition
    name: stuck
    description: told to drive, but standing still
    inputs: {cmd: cmd_vel, odom: odom}
    max_age: 1
    when: >-
      max(abs(cmd.linear.x), abs(cmd.linear.y)) > 0.1
      and max(abs(odom.twist.twist.linear.x), abs(odom.twist.twist.linear.y)) < 0.02
    hold: 3

  # Nav2 also aborts a goal that a newer one replaces. That is no failure, so only the newest goal counts.
  - &goal_aborted
    type: condition
    name: goal_aborted
    description: the goal was aborted
    topic: navigate_to_pose/_action/status
    for_each: msg.status_list
    key: item.goal_info.goal_id
    when: >-
      item.status == STATUS_ABORTED
      and all(item.goal_info.goal_id.uuid == msg.status_list[-1].goal_info.goal_id.uuid)
    backward_time: 60
    forward_time: 5
  - {<<: *goal_aborted, name: route_aborted, topic: navigate_through_poses/_action/status}

  # Jazzy. The topic is the collision monitor's state_topic.
  - type: condition
    name: collision_stop
    description: the collision monitor stopped the robot
    topic: collision_monitor_state
    when: msg.action_type == STOP
    cooldown: 10
  # Humble's monitor publishes no state, and only logs it. Jazzy's logs from another function, so it does not fire twice.
  - type: condition
    name: collision_stop_logged
    description: the collision monitor stopped the robot
    topic: /rosout
    when: msg.function == 'printAction' and matches(msg.msg, '^Robot to stop')
    cooldown: 10

  # AMCL publishes after each 0.25 m or 0.2 rad. This fires on a step of over 1 m, or of over about 1.1 rad.
  - type: condition
    name: localisation_jump
    description: the estimated pose jumped
    topic: amcl_pose
    when: >-
      sqrt((msg.pose.pose.position.x - prev.pose.pose.position.x) ** 2
           + (msg.pose.pose.position.y - prev.pose.pose.position.y) ** 2) > 1
      or abs(msg.pose.pose.orientation.z * prev.pose.pose.orientation.z
             + msg.pose.pose.orientation.w * prev.pose.pose.orientation.w) < 0.85

  - type: condition
    name: fault
    description: reports an error, or is stale
    topic: /diagnostics
    for_each: msg.status
    key: item.name
    when: item.level >= ERROR
    hold: 2
output: {min_free: 1GB}
