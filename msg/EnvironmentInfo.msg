string map_name
# Degrees Celsius; NaN if not stated.
float64 temperature
