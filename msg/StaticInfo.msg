# What does not change during a run. Latched, so it is in every bag.

std_msgs/Header header
VehicleInfo vehicle
EnvironmentInfo environment
HardwareInfo hardware
SoftwareInfo software
UserInfo user
