string entity
string driver
string co_driver
