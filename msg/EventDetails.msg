# An event, with what an Interval has no field for. It is obeyed like an Interval, and any node may publish one.

Interval interval
# What the trigger measured. It counts only if has_value is true.
bool has_value
float64 value
# Patterns of the large topics that the event keeps. They count only if has_keep is true; otherwise all are kept.
bool has_keep
string[] keep
# The budget of the event's trigger. A negative max_per_day is no limit.
int32 max_per_day -1
float64 probability 1.0
