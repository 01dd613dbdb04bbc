// Many UDP sockets on one port, read as if they were one. Linux limits the buffer of each to net.core.rmem_max, 208 kB
// on a stock kernel, but does not limit their number. SO_REUSEPORT lets only sockets of the same user share a port.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <queue>
#include <system_error>
#include <utility>
#include <vector>

inline int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

struct Descriptor {
  const int number;

  explicit Descriptor(int result) : number(checked(result)) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(number); }
};

inline void switch_on(int socket, int option) {
  int on = 1;
  checked(setsockopt(socket, SOL_SOCKET, option, &on, sizeof on));
}

// Returns the socket's capacity, which Linux makes twice the size granted. Only datagrams that wait take memory.
inline int enlarge_buffer(int socket, int size) {
  bool is_forced = setsockopt(socket, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) == 0;  // takes CAP_NET_ADMIN
  if (!is_forced) setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
  int capacity = 0;
  socklen_t length = sizeof capacity;
  checked(getsockopt(socket, SOL_SOCKET, SO_RCVBUF, &capacity, &length));
  return capacity;
}

inline sockaddr_in address_of(int socket) {
  sockaddr_in address{};
  socklen_t length = sizeof address;
  checked(getsockname(socket, reinterpret_cast<sockaddr*>(&address), &length));
  return address;
}

// When the kernel received a datagram, for a socket with SO_TIMESTAMPNS.
inline int64_t arrival_time(const msghdr& header) {
  timespec time;
  if (const cmsghdr* control = CMSG_FIRSTHDR(&header)) {
    std::memcpy(&time, CMSG_DATA(control), sizeof time);
  } else {
    clock_gettime(CLOCK_REALTIME, &time);
  }
  return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
}

// For one thread, except `drops`.
class SocketPool {
 public:
  // `first` is bound already, and stays the caller's. `buffer` is the size wanted, as for SO_RCVBUF.
  SocketPool(int first, int buffer) : buffer_(buffer), capacity_of_one_(enlarge_buffer(first, buffer)) {
    switch_on(first, SO_TIMESTAMPNS);
    watch(first);
  }

  // Adds sockets for what is sent to one address, until they hold the wanted buffer, and returns their capacity.
  // Each of them would get its own copy of a broadcast or multicast to that address.
  int64_t widen(in_addr address) {
    size_t wanted = std::min<size_t>(kMostForOneAddress, (2 * int64_t{buffer_} + capacity_of_one_ - 1) / capacity_of_one_);
    if (wanted < 2) return capacity_of_one_;
    int first = members_.front().socket;
    sockaddr_in place = address_of(first);
    size_t count = place.sin_addr.s_addr == address.s_addr ? 1 : 0;
    place.sin_addr = address;
    switch_on(first, SO_REUSEPORT);  // only now, so that its own bind failed if the port was taken
    size_t before = count;
    while (count < wanted && add_socket(place)) ++count;
    if (count > before) spread(added_.back().number, count);
    return std::max<int64_t>(count, 1) * capacity_of_one_;
  }

  size_t size() const { return members_.size(); }
  int64_t capacity() const { return int64_t(size()) * capacity_of_one_; }

  // It becomes readable when a datagram arrives after `next` has found none.
  int descriptor() const { return poller_.number; }

  // The socket that holds the oldest datagram, of which the caller must read just that one. A socket that was shut
  // down is returned too. `timeout` is as for poll.
  std::optional<int> next(int timeout) {
    if (last_read_) peek(*std::exchange(last_read_, std::nullopt));
    // Only a scan that began after a datagram was seen is sure to have found all that came before it.
    while (heads_.empty() || heads_.top().scan == scans_) {
      epoll_event events[kEventsAtOnce];
      int count = epoll_wait(poller_.number, events, kEventsAtOnce, heads_.empty() ? timeout : 0);
      if (count == 0 && heads_.empty()) return std::nullopt;
      if (count >= 0) ++scans_;
      for (int n = 0; n < count; ++n) {
        size_t member = events[n].data.u64;
        if (events[n].events & EPOLLRDHUP) return members_[member].socket;
        if (!members_[member].has_head) peek(member);
      }
    }
    last_read_ = heads_.top().member;
    heads_.pop();
    return members_[*last_read_].socket;
  }

  // How many datagrams the kernel has had no room for. The count wraps around.
  uint32_t drops() const {
    uint32_t total = 0;
    for (const Member& member : members_) {
      uint32_t memory[SK_MEMINFO_VARS] = {};
      socklen_t length = sizeof memory;
      getsockopt(member.socket, SOL_SOCKET, SO_MEMINFO, memory, &length);
      total += memory[SK_MEMINFO_DROPS];
    }
    return total;
  }

 private:
  static constexpr size_t kMostForOneAddress = 127;  // a prime, so every second IP identification reaches all too
  static constexpr int kEventsAtOnce = 1024;  // no pool has more sockets, so one scan sees them all

  struct Member {
    int socket;
    bool has_head = false;
  };

  // The first datagram in a socket.
  struct Head {
    int64_t time;
    size_t member;
    uint64_t scan;

    bool operator>(const Head& other) const { return time > other.time; }
  };

  void watch(int socket) {
    epoll_event event{EPOLLIN | EPOLLRDHUP | EPOLLET, {}};
    event.data.u64 = members_.size();
    checked(epoll_ctl(poller_.number, EPOLL_CTL_ADD, socket, &event));
    members_.push_back({socket});
  }

  // The descriptor is a high one. The low ones are left for the process's files, and for libraries that use select.
  static int open_socket() {
    rlimit limit{};
    checked(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = std::clamp<rlim_t>(8 * FD_SETSIZE, limit.rlim_cur, limit.rlim_max);
    checked(setrlimit(RLIMIT_NOFILE, &limit));
    Descriptor low(socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    return fcntl(low.number, F_DUPFD_CLOEXEC, int(std::min<rlim_t>(FD_SETSIZE, limit.rlim_cur / 2)));
  }

  bool add_socket(const sockaddr_in& place) {
    if (size() == kEventsAtOnce) return false;
    try {
      int added = added_.emplace_back(open_socket()).number;
      enlarge_buffer(added, buffer_);
      switch_on(added, SO_TIMESTAMPNS);
      switch_on(added, SO_REUSEPORT);
      checked(bind(added, reinterpret_cast<const sockaddr*>(&place), sizeof place));
      watch(added);
      return true;
    } catch (const std::system_error&) {
      if (added_.size() == size()) added_.pop_back();  // it was opened, but is no member
      return false;
    }
  }

  // Left alone, the kernel gives all of one sender's datagrams to one socket. A socket holds only six of the largest,
  // so chance would soon overfill one. Those go round in turn instead, by the counter in their IP header.
  static void spread(int socket, uint32_t count) {
    constexpr uint32_t kLarge = 16 << 10, kIpIdentification = SKF_NET_OFF + 4, kRandom = SKF_AD_OFF + SKF_AD_RANDOM;
    sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, kLarge, 0, 2),
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, kIpIdentification),
        BPF_STMT(BPF_JMP | BPF_JA, 1),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kRandom),
        BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, count),
        BPF_STMT(BPF_RET | BPF_A, 0),
    };
    sock_fprog program{std::size(steps), steps};
    checked(setsockopt(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program));
  }

  void peek(size_t member) {
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(timespec))];
    msghdr header{};
    header.msg_control = control;
    header.msg_controllen = sizeof control;
    members_[member].has_head = recvmsg(members_[member].socket, &header, MSG_PEEK | MSG_DONTWAIT) >= 0;
    if (members_[member].has_head) heads_.push({arrival_time(header), member, scans_});
  }

  const int buffer_, capacity_of_one_;
  Descriptor poller_{epoll_create1(EPOLL_CLOEXEC)};
  std::deque<Descriptor> added_;
  std::vector<Member> members_;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
  std::optional<size_t> last_read_;
  uint64_t scans_ = 0;
};
