# The vehicle state that the default triggers watch. The numbers are those of Apollo's enums.

uint8 COMPLETE_MANUAL=0
uint8 COMPLETE_AUTO_DRIVE=1
uint8 AUTO_STEER_ONLY=2
uint8 AUTO_SPEED_ONLY=3
uint8 EMERGENCY_MODE=4

uint8 BUMPER_INVALID=0
uint8 BUMPER_NORMAL=1
uint8 BUMPER_PRESSED=2

std_msgs/Header header
uint8 driving_mode
float32 speed_mps
float32 throttle_percentage
float32 brake_percentage
# -100 (full right) to 100 (full left).
float32 steering_percentage
uint8 front_bumper
uint8 back_bumper
