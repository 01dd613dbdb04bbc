// A thread that drains one UDP port into batches. It never needs the GIL, so a busy recorder cannot delay it.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "packets.hpp"
#include "socket_pool.hpp"

// The unicast addresses at which a socket receives. A pool on those leaves broadcasts to that socket alone.
inline std::vector<in_addr> unicast_addresses(int socket) {
  in_addr_t bound = address_of(socket).sin_addr.s_addr;
  std::vector<in_addr> found;
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) < 0) return found;
  for (const ifaddrs* entry = interfaces; entry; entry = entry->ifa_next) {
    if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET) continue;
    in_addr address = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
    auto is_same = [&](in_addr other) { return other.s_addr == address.s_addr; };
    if (std::any_of(found.begin(), found.end(), is_same)) continue;  // interfaces can share an address
    if (bound == INADDR_ANY || bound == address.s_addr) found.push_back(address);
  }
  freeifaddrs(interfaces);
  return found;
}

// The buffers of one recvmmsg call.
class Slots {
 public:
  static constexpr int kCount = 64;

  // How many datagrams were waiting, up to `most`. An error of a UDP socket passes, so it counts as none.
  int receive(int socket, int most) {
    for (int n = 0; n < most; ++n) {
      Slot& slot = slots_[n];
      slot.vector = {slot.payload, sizeof slot.payload};
      msghdr& header = headers_[n].msg_hdr;
      header.msg_name = &slot.sender;
      header.msg_namelen = sizeof slot.sender;
      header.msg_iov = &slot.vector;
      header.msg_iovlen = 1;
      header.msg_control = slot.control;
      header.msg_controllen = sizeof slot.control;
    }
    return std::max(0, recvmmsg(socket, headers_, most, MSG_DONTWAIT, nullptr));
  }

  Datagram datagram(int n) const {
    const sockaddr_in& sender = slots_[n].sender;
    return {arrival_time(headers_[n].msg_hdr), ntohl(sender.sin_addr.s_addr), ntohs(sender.sin_port),
            headers_[n].msg_len};
  }

  const char* payload(int n) const { return slots_[n].payload; }

 private:
  struct Slot {
    iovec vector;
    sockaddr_in sender;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(timespec))];
    char payload[65536];
  };

  std::unique_ptr<Slot[]> slots_{new Slot[kCount]};  // not zeroed, so only the pages that are used take memory
  mmsghdr headers_[kCount] = {};
};

class UdpCapture {
 public:
  struct Taken {
    std::vector<Packets> batches;
    uint64_t dropped = 0;  // datagrams for which there was no room
  };

  // Batches are dropped while those that wait to be taken hold more than `max_waiting` bytes.
  UdpCapture(int socket, int buffer, size_t max_waiting)
      : socket_(fcntl(socket, F_DUPFD_CLOEXEC, 0)), pool_(socket_.number, buffer), max_waiting_(max_waiting) {
    capacity_ = capacity_of_one_ = pool_.capacity();
    for (in_addr address : unicast_addresses(socket)) capacity_ = pool_.widen(address);
    std::promise<long> started;
    std::future<long> id = started.get_future();
    thread_ = std::thread([this, started = std::move(started)]() mutable {
      pthread_setname_np(pthread_self(), "udp_capture");
      started.set_value(syscall(SYS_gettid));
      run();
    });
    thread_id_ = id.get();
  }

  ~UdpCapture() { stop(); }

  long thread_id() const { return thread_id_; }

  // How many bytes, as the kernel counts them, can wait for one address.
  int64_t capacity() const { return capacity_; }

  // What has arrived by now can still be taken afterwards.
  void stop() {
    std::call_once(stopped_, [this] {
      eventfd_write(stop_.number, 1);
      thread_.join();
    });
  }

  Taken take() {
    std::lock_guard lock(mutex_);
    uint32_t drops = pool_.drops();
    waiting_.dropped += drops - std::exchange(kernel_drops_, drops);
    waiting_bytes_ = 0;
    return std::exchange(waiting_, {});
  }

  // Fresh memory costs a page fault for every few packets, so some of it is used again.
  void recycle(std::vector<Packets>& batches) {
    std::lock_guard lock(mutex_);
    size_t memory = 0;
    for (const Packets& spare : spares_) memory += spare.memory();
    for (Packets& batch : batches) {
      memory += batch.memory();
      if (memory > kMaxSpareBytes) break;
      batch.clear();
      spares_.push_back(std::move(batch));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::nanoseconds kBatchPeriod{kSecond / 20};
  static constexpr size_t kMaxBatchBytes = 8 << 20, kMaxSpareBytes = 16 << 20;
  static constexpr int kFillPerMillisecond = 250'000;  // bytes at gigabit speed, as the kernel counts them

  void run() {
    int pause = std::clamp<int64_t>(capacity_of_one_ / kFillPerMillisecond, 1, 20);  // a broadcast has only one
    pollfd events[] = {{stop_.number, POLLIN, 0}, {pool_.descriptor(), POLLIN, 0}};
    bool is_drained = true;
    while (!events[0].revents) {
      if (is_drained && batch_.datagrams.empty()) poll(events, 2, -1);  // an idle sensor costs nothing
      poll(events, 1, pause);                                           // packets gather meanwhile, and wake nobody
      is_drained = drain();
      if (Clock::now() - opened_ >= kBatchPeriod) close_batch();
    }
    close_batch();
  }

  // Reads no more than the sockets can hold, so that a flood cannot put off a stop. Returns whether that was all.
  bool drain() {
    for (int64_t left = pool_.capacity(); left > 0;) {
      std::optional<int> socket = pool_.next(0);
      if (!socket) return true;
      int count = slots_.receive(*socket, pool_.size() == 1 ? Slots::kCount : 1);
      for (int n = 0; n < count; ++n) {
        Datagram datagram = slots_.datagram(n);
        add(datagram, slots_.payload(n));
        left -= datagram.size + sizeof datagram;
      }
    }
    return false;
  }

  void add(const Datagram& datagram, const char* payload) {
    if (!batch_.datagrams.empty()) {
      bool is_over = std::abs(datagram.time - batch_.datagrams.front().time) >= kBatchPeriod.count();
      if (is_over || batch_.size() + sizeof datagram + datagram.size > kMaxBatchBytes) close_batch();
    }
    if (batch_.datagrams.empty()) opened_ = Clock::now();
    batch_.datagrams.push_back(datagram);
    batch_.payloads.insert(batch_.payloads.end(), payload, payload + datagram.size);
  }

  void close_batch() {
    if (batch_.datagrams.empty()) return;
    std::lock_guard lock(mutex_);
    if (waiting_bytes_ > max_waiting_) {
      waiting_.dropped += batch_.datagrams.size();
      batch_.clear();
      return;
    }
    waiting_bytes_ += batch_.size();
    waiting_.batches.push_back(std::exchange(batch_, {}));
    if (!spares_.empty()) {
      batch_ = std::move(spares_.back());
      spares_.pop_back();
    }
  }

  Descriptor socket_, stop_{eventfd(0, EFD_CLOEXEC)};
  SocketPool pool_;
  const size_t max_waiting_;
  int64_t capacity_ = 0, capacity_of_one_ = 0;
  long thread_id_ = 0;
  std::once_flag stopped_;
  std::thread thread_;

  // The thread's own.
  Slots slots_;
  Packets batch_;
  Clock::time_point opened_;

  std::mutex mutex_;  // for the rest
  Taken waiting_;
  size_t waiting_bytes_ = 0;
  uint32_t kernel_drops_ = 0;
  std::vector<Packets> spares_;
};
