# An event: a request to keep every topic for the span from `begin` to `end`, both included. Any node may publish one.
# Times are on the recorder's clock: host time, or sim time under use_sim_time.

int32 PRIORITY_NORMAL=0
int32 PRIORITY_UNCLEAN_SHUTDOWN=50
int32 PRIORITY_CRITICAL=100

# A repeat of an id within a run is ignored. If the id is empty, it is derived from the other fields.
string id
string trigger
string description
builtin_interfaces/Time time
builtin_interfaces/Time begin
builtin_interfaces/Time end
# When storage runs short, lower priorities are given up first.
int32 priority
