string recorder_version
# The recorder's whole config as YAML, with defaults filled in.
string recorder_config
string ros_distro
string rmw
string operating_system
string image
string commit
string latest_route
ConfigFile[] config_files
