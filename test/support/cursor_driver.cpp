// Moves the storage plugin's cursor as its arguments say, and prints what it gives. It needs no rosbag2.
#include <iostream>

#include "rosbag2/cursor.hpp"

// Prints the data in hexadecimal.
void print_next(smart_recorder::Cursor& cursor) {
  const char* digits = "0123456789abcdef";
  const auto message = cursor.next();
  std::cout << cursor.topics[message.topic] << ' ' << message.time << ' ' << message.publish_time << ' ';
  for (const unsigned char byte : message.data) std::cout << digits[byte >> 4] << digits[byte & 15];
  std::cout << '\n';
}

int main(int count, char** arguments) try {
  smart_recorder::Cursor cursor(arguments[1]);
  for (int index = 2; index < count; ++index) {
    const std::string step = arguments[index];
    if (step == "metadata") std::cout << cursor.metadata;
    if (step == "definition") std::cout << cursor.definitions.at(0).text;
    if (step == "seek") cursor.seek(std::stoll(arguments[++index]));
    if (step == "only") cursor.select([only = arguments[++index]](const std::string& topic) { return topic == only; });
    if (step == "all") cursor.select([](const std::string&) { return true; });
    if (step == "next") print_next(cursor);
    while (step == "rest" && cursor.has_next()) print_next(cursor);
  }
} catch (const std::runtime_error& error) {
  std::cerr << error.what();
  return 1;
}
