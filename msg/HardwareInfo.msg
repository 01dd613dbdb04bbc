string host_name
string architecture
uint32 cpu_count
ConfigFile[] config_files
