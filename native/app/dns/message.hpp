// One DNS message, with its names spelled out.
#pragma once

#include <vector>

#include "app/fields.hpp"
#include "app/transaction.hpp"

namespace mobius::app::dns {

enum Type : uint16_t {
  kA = 1,
  kNs = 2,
  kCname = 5,
  kSoa = 6,
  kNull = 10,
  kPtr = 12,
  kMx = 15,
  kTxt = 16,
  kAaaa = 28,
  kSrv = 33,
  kSshfp = 44,
};

enum class Event { kZFlagSet, kInvalidOpcode, kNameTooLong, kTooManyLabels };

struct Header {
  static constexpr size_t kSize = 12;
  static constexpr uint16_t kResponse = 0x8000, kZ = 0x40;

  uint16_t id, flags, questions, answers, authorities, additionals;

  explicit Header(const uint8_t* at)
      : id(be16(at)),
        flags(be16(at + 2)),
        questions(be16(at + 4)),
        answers(be16(at + 6)),
        authorities(be16(at + 8)),
        additionals(be16(at + 10)) {}
  bool is_response() const { return flags & kResponse; }
  int opcode() const { return flags >> 11 & 15; }
};

class Message final : public Transaction {
 public:
  // A part of `text_`.
  struct Slice {
    uint32_t at = 0;
    uint16_t size = 0;
    bool is_truncated = false;
  };
  // A question, or a resource record. Each string of a TXT record is an entry of its own.
  struct Entry {
    Slice owner;
    uint16_t type = 0;
    uint32_t ttl = 0;
    Slice target = {}, mailbox = {};  // the names in its data
    Slice data = {};                  // the rest
  };
  // The bytes at the end of a message that were not read.
  struct Unread {
    size_t size = 0;
    bool is_past_limit = false;
  };

  explicit Message(const Header& header) : header(header) {}
  // Keeps what comes before any fault. Nothing reads the additional section.
  Unread read(Bytes message);

  std::span<const Entry> questions() const { return section(0, ends_[0]); }
  std::span<const Entry> answers() const { return section(ends_[0], ends_[1]); }
  std::span<const Entry> authorities() const { return section(ends_[1], ends_[2]); }
  Bytes bytes() const { return as_bytes(text_).first(size_); }
  std::string_view text(Slice slice) const { return {text_.data() + slice.at, slice.size}; }

  size_t memory() const override {
    return sizeof *this + text_.capacity() + entries_.capacity() * sizeof(Entry);
  }
  size_t record_count() const override { return header.is_response() ? ends_[0] > 0 : ends_[0]; }
  void write_record(Json& json, size_t index, bool is_extended) const override;
  void write_in_alert(Json& json) const override;
  Direction record_direction() const override { return asker; }

  const Header header;
  Direction asker = kToServer;

 private:
  std::span<const Entry> section(size_t first, size_t end) const {
    return std::span(entries_).subspan(first, end - first);
  }
  bool is_full(Bytes message) const;
  bool read_name(Bytes message, Fields& fields, Slice& name);
  bool read_question(Bytes message, Fields& fields);
  bool read_resource(Bytes message, Fields& fields);

  std::string text_;  // the message, and then its names
  size_t size_ = 0;
  std::vector<Entry> entries_;
  std::array<uint32_t, 3> ends_{};  // of the sections, in `entries_`
};

}  // namespace mobius::app::dns
