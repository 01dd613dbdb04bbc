// A batch of UDP datagrams, and its bytes as a Packets message (msg/Packets.msg).
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the message is marked as little-endian CDR");

constexpr int64_t kSecond = 1'000'000'000;

struct Datagram {
  int64_t time;
  uint32_t sender_address;
  uint16_t sender_port;
  uint32_t size;
};

// Writes CDR, or only measures it if there is nowhere to write.
class CdrWriter {
 public:
  explicit CdrWriter(char* out) : out_(out) { bytes("\0\1\0\0", kHeaderSize); }

  size_t size() const { return size_; }

  void bytes(const void* data, size_t size) {
    if (out_ && size) std::memcpy(out_ + size_, data, size);
    size_ += size;
  }

  template <typename Number>
  void number(Number value) {
    constexpr uint64_t zeros = 0;
    bytes(&zeros, (kHeaderSize - size_) % sizeof value);
    bytes(&value, sizeof value);
  }

  void text(const std::string& value) {
    number<uint32_t>(value.size() + 1);
    bytes(value.c_str(), value.size() + 1);
  }

  template <typename Number>
  void column(const std::vector<Datagram>& datagrams, Number Datagram::*field) {
    number<uint32_t>(datagrams.size());
    for (const Datagram& datagram : datagrams) number(datagram.*field);
  }

 private:
  static constexpr size_t kHeaderSize = 4;  // alignment is counted from its end
  char* out_;
  size_t size_ = 0;
};

struct Packets {
  std::vector<Datagram> datagrams;
  std::vector<char> payloads;

  size_t memory() const { return datagrams.capacity() * sizeof(Datagram) + payloads.capacity(); }
  size_t size() const { return datagrams.size() * sizeof(Datagram) + payloads.size(); }

  void clear() {
    datagrams.clear();
    payloads.clear();
  }

  // Returns the message's size. `out` may be null. There must be a datagram.
  size_t serialize(const std::string& address, uint16_t port, char* out) const {
    CdrWriter cdr(out);
    cdr.number<int32_t>(datagrams.front().time / kSecond);
    cdr.number<uint32_t>(datagrams.front().time % kSecond);
    cdr.text("");
    cdr.text(address);
    cdr.number(port);
    cdr.column(datagrams, &Datagram::time);
    cdr.column(datagrams, &Datagram::sender_address);
    cdr.column(datagrams, &Datagram::sender_port);
    cdr.column(datagrams, &Datagram::size);
    cdr.number<uint32_t>(payloads.size());
    cdr.bytes(payloads.data(), payloads.size());
    return cdr.size();
  }
};
