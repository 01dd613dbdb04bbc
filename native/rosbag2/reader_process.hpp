// Runs the Python reader as a child process. smart_recorder/playback/rosbag2_plugin.py describes what they exchange.
#pragma once

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

extern char** environ;

namespace smart_recorder {

// A reply, from whose front numbers and texts are taken.
class Reply {
 public:
  explicit Reply(std::string bytes = {}) : bytes_(std::move(bytes)) {}

  bool empty() const { return position_ == bytes_.size(); }

  int64_t number() {
    int64_t value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return take(number()); }

 private:
  std::string_view take(size_t size) {
    if (size > bytes_.size() - position_) throw std::runtime_error("the hyperframe reader's reply is cut off");
    position_ += size;
    return std::string_view(bytes_).substr(position_ - size, size);
  }

  std::string bytes_;
  size_t position_ = 0;
};

class ReaderProcess {
 public:
  explicit ReaderProcess(const std::string& path) {
    // Modules in the working directory must not stand in for ours.
    const char* program =
        "import sys; sys.path[:] = filter(None, sys.path);"
        "from smart_recorder.playback.rosbag2_plugin import main; main()";
    const char* arguments[] = {"python3", "-c", program, path.c_str(), nullptr};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) fail(errno);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);  // Ctrl-C is for the program that reads
    const int error = posix_spawnp(&child_, *arguments, &actions, &attributes, const_cast<char**>(arguments), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    socket_ = ends[0];
    if (error) {
      close(socket_);
      fail(error);
    }
  }

  ReaderProcess(const ReaderProcess&) = delete;
  ReaderProcess& operator=(const ReaderProcess&) = delete;

  ~ReaderProcess() {
    kill(child_, SIGKILL);  // it only reads
    close(socket_);
    while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // Throws the error that the reader answers with.
  Reply ask(std::string request) {
    request += '\n';
    const auto send_some = [this](char* at, size_t rest) { return send(socket_, at, rest, MSG_NOSIGNAL); };
    transfer(request.data(), request.size(), send_some);
    Reply header(receive(2 * sizeof(int64_t)));
    const bool failed = header.number();
    std::string body = receive(header.number());
    if (failed) throw std::runtime_error(body);
    return Reply(std::move(body));
  }

 private:
  [[noreturn]] static void fail(int error) {
    throw std::system_error(error, std::generic_category(), "cannot start python3 to read hyperframes");
  }

  template <typename Step>
  static void transfer(char* bytes, size_t size, Step step) {
    for (size_t done = 0; done < size;) {
      const ssize_t count = step(bytes + done, size - done);
      if (count > 0) {
        done += count;
      } else if (count == 0 || errno != EINTR) {
        throw std::runtime_error("the Python process that reads hyperframes has ended unexpectedly");
      }
    }
  }

  std::string receive(size_t size) {
    std::string bytes(size, '\0');
    transfer(bytes.data(), size, [this](char* at, size_t rest) { return recv(socket_, at, rest, MSG_WAITALL); });
    return bytes;
  }

  pid_t child_ = 0;
  int socket_ = -1;
};

}  // namespace smart_recorder
