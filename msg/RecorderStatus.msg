# The health of the whole recorder, sent every second.

uint8 STOPPED=0
uint8 RECORDING=1
uint8 DEGRADED=2
uint8 FAILED=3
uint8 TERMINATING=4

std_msgs/Header header
uint8 state
# The causes of the state, for people.
string message
# The path of the run folder.
string run
# How many seconds of the past the spool could supply for an event that happened now.
float64 pre_roll
uint32 pending_clips
uint64 spool_bytes
TopicStats[] topics
