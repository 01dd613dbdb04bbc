# A request to keep every topic from `begin` to `end`, ends included. Any node may publish one.
# Times are on the recorder's clock: host time, or sim time under use_sim_time.

int32 PRIORITY_NORMAL=0
int32 PRIORITY_UNCLEAN_SHUTDOWN=50
int32 PRIORITY_CRITICAL=100

# An id counts once. Left empty, it is derived from the other fields.
string id
string trigger
string description
builtin_interfaces/Time time
builtin_interfaces/Time begin
builtin_interfaces/Time end
# When storage runs short, lower priorities are given up first.
int32 priority
