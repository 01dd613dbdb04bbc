string name
string brand
string model
string vin
# The CAN bus and vehicle parameter files.
ConfigFile[] config_files
