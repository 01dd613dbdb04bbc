# A clip that is finished and will not change.

std_msgs/Header header
string path
Interval[] events
# Bytes on disk.
uint64 size
# False if any data of the clip's span is missing; clip.json says what and why.
bool complete
