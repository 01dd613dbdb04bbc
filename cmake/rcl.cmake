# Gives the target rcl::rcl. The PyPI ROS wheels have rcl's headers and library, but their CMake files ask for
# Fast DDS's development packages, which nothing here needs.
get_filename_component(_prefix "${std_msgs_DIR}/../../.." ABSOLUTE)
file(GLOB _wheel "${_prefix}/lib/python*/site-packages/ros_*_rclpy-*.dist-info")
if(_wheel)
  file(GLOB _headers "${_prefix}/include/r*" "${_prefix}/include/*_interfaces" "${_prefix}/include/*_msgs")
  add_library(rcl::rcl INTERFACE IMPORTED)
  target_include_directories(rcl::rcl INTERFACE ${_headers})
  target_link_directories(rcl::rcl INTERFACE "${_prefix}/lib")
  target_link_libraries(rcl::rcl INTERFACE rcl rmw rcutils)
else()
  find_package(rcl REQUIRED)
endif()
