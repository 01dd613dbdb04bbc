cmake_minimum_required(VERSION 3.20)
project(smart_recorder)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(std_msgs REQUIRED)
include(cmake/rcl.cmake)
find_package(Threads REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT SMART_RECORDER_WHEEL)  # the ROS wheels have no rosbag2
  find_package(pluginlib QUIET)
  find_package(rosbag2_storage QUIET)
endif()

file(GLOB interfaces RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES builtin_interfaces std_msgs)
include(cmake/ros_wheels.cmake)  # must come after; does nothing on a normal ROS 2 install

# Each native/_NAME.cpp becomes the module smart_recorder._NAME.
file(GLOB modules CONFIGURE_DEPENDS native/_*.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/codecs.txt)
foreach(source IN LISTS modules)
  get_filename_component(module ${source} NAME_WE)
  file(STRINGS native/codecs.txt codec REGEX "^${module} ")
  set(flags -O2)  # a plain colcon build does not optimise
  if(codec AND SMART_RECORDER_WHEEL)
    continue()  # setup.py builds it
  elseif(codec)
    separate_arguments(flags UNIX_COMMAND "${codec}")
    list(POP_FRONT flags)
  endif()
  Python3_add_library(${module} MODULE WITH_SOABI ${source})
  target_compile_features(${module} PRIVATE cxx_std_17)
  target_compile_options(${module} PRIVATE ${flags} -fvisibility=hidden)
  install(TARGETS ${module} DESTINATION ${PYTHON_INSTALL_DIR}/${PROJECT_NAME})
endforeach()
target_link_libraries(_receiver PRIVATE rcl::rcl)
target_link_libraries(_udp PRIVATE Threads::Threads)
foreach(package rosidl_runtime_c rosidl_typesupport_fastrtps_cpp rosidl_typesupport_introspection_c)
  if(TARGET ${package}::${package})  # rosidl has found those that this ROS 2 has; only their headers are needed
    target_include_directories(_stand_in SYSTEM PRIVATE
      $<TARGET_PROPERTY:${package}::${package},INTERFACE_INCLUDE_DIRECTORIES>)
  endif()
endforeach()

if(rosbag2_storage_FOUND AND pluginlib_FOUND)
  include(cmake/rosbag2_plugin.cmake)
endif()

install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)

# `ros2 run smart_recorder VERB`: one script, which takes the verb from its own name.
file(STRINGS scripts/verbs.txt verbs)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scripts/verbs.txt)
foreach(verb IN LISTS verbs)
  install(PROGRAMS scripts/smart_recorder DESTINATION lib/${PROJECT_NAME} RENAME ${verb})
endforeach()
install(PROGRAMS scripts/smart_recorder DESTINATION lib/${PROJECT_NAME})
if(NOT SMART_RECORDER_WHEEL)  # pip makes its own console script
  install(PROGRAMS scripts/smart_recorder DESTINATION bin)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()

# rosidl has already called ament_python_install_package, and a second call is an error.
# So our modules go into the folder that it installs. This must come last: since ament_cmake 2.8.7,
# ament_package() installs that folder, whose empty __init__.py would replace ours.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${PYTHON_INSTALL_DIR}/${PROJECT_NAME}
  PATTERN "__pycache__" EXCLUDE
  PATTERN "*.so" EXCLUDE PATTERN "msg" EXCLUDE PATTERN "srv" EXCLUDE)  # left by pip install -e
