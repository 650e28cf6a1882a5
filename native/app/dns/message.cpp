#include "app/dns/message.hpp"

namespace mobius::app::dns {
namespace {

// Suricata's limits. A lawful name has at most 255 bytes.
constexpr size_t kLongestName = 1025, kMostSteps = 255;
// Compression lets a short message spell long names many times.
constexpr size_t kMostText = 256 << 10, kMostExpansion = 32, kMostEntries = 4096;
// Each is a record in the log, and servers take only one.
constexpr size_t kMostQuestions = 32;
constexpr int kLastOpcode = 6;

}  // namespace

Message::Unread Message::read(Bytes message) {
  if (header.flags & Header::kZ) flag(Event::kZFlagSet);
  if (header.opcode() > kLastOpcode) flag(Event::kInvalidOpcode);
  const size_t resources = header.is_response() ? header.answers + header.authorities : 0;
  entries_.reserve(std::min<size_t>(header.questions + resources, 32));
  size_ = message.size();
  text_.reserve(2 * size_);
  text_ = as_text(message);

  Fields fields(message.subspan(Header::kSize));
  const uint16_t counts[] = {header.questions, header.answers, header.authorities};
  for (size_t section = 0; section < (resources ? 3 : 1); ++section) {
    for (size_t count = counts[section]; count; --count) {
      const size_t left = fields.rest().size();
      if (!section && entries_.size() == kMostQuestions) return {left, true};
      const auto read_entry = section ? &Message::read_resource : &Message::read_question;
      if (is_full(message) || !(this->*read_entry)(message, fields))
        return {left, is_full(message)};
      std::fill(ends_.begin() + section, ends_.end(), entries_.size());
    }
  }
  return {};
}

bool Message::is_full(Bytes message) const {
  return entries_.size() >= kMostEntries ||
         text_.size() > std::min(kMostText, kMostExpansion * message.size());
}

bool Message::read_name(Bytes message, Fields& fields, Slice& name) {
  constexpr uint8_t kPointer = 0xc0;
  name = {.at = static_cast<uint32_t>(text_.size())};
  Fields pointed({});
  Fields* labels = &fields;
  for (size_t steps = 0;;) {
    const uint8_t length = labels->number(1);
    if (labels->is_short()) return false;
    if (!length) break;
    if (length >= kPointer) {
      const size_t target = (length - kPointer) << 8 | labels->number(1);
      if (labels->is_short() || target >= message.size()) return false;
      pointed = Fields(message.subspan(target));
      labels = &pointed;
    } else if (length & kPointer) {
      return false;
    } else if (const Bytes label = labels->take(length); !name.is_truncated) {
      if (text_.size() > name.at) text_ += '.';
      text_ += as_text(label);
      name.is_truncated = text_.size() - name.at > kLongestName;
    }
    // This ends every loop of pointers. Labels that stand in place cannot loop.
    if (++steps > kMostSteps && labels == &pointed) {
      flag(Event::kTooManyLabels);
      name.is_truncated = true;
      break;
    }
  }
  if (name.is_truncated) flag(Event::kNameTooLong);
  name.size = std::min(text_.size() - name.at, kLongestName);
  return true;
}

bool Message::read_question(Bytes message, Fields& fields) {
  Entry entry;
  if (!read_name(message, fields, entry.owner)) return false;
  entry.type = fields.number(2);
  fields.take(2);
  if (!fields.is_short()) entries_.push_back(entry);
  return !fields.is_short();
}

bool Message::read_resource(Bytes message, Fields& fields) {
  Entry entry;
  if (!read_name(message, fields, entry.owner)) return false;
  entry.type = fields.number(2);
  fields.take(2);
  entry.ttl = fields.number(4);
  Fields data(fields.counted(2));
  if (fields.is_short()) return false;
  const auto slice_of = [&](Bytes part) {
    const size_t at = part.empty() ? 0 : part.data() - message.data();
    return Slice{static_cast<uint32_t>(at), static_cast<uint16_t>(part.size())};
  };
  // An update deletes records by naming them with no data.
  switch (data.empty() ? 0 : entry.type) {
    case kMx:
    case kSrv:
      entry.data = slice_of(data.take(entry.type == kMx ? 2 : 6));
      [[fallthrough]];
    case kCname:
    case kNs:
    case kPtr:
      if (!read_name(message, data, entry.target)) return false;
      break;
    case kSoa:
      if (!read_name(message, data, entry.target) || !read_name(message, data, entry.mailbox))
        return false;
      entry.data = slice_of(data.take(20));
      break;
    case kTxt:
      entry.data = slice_of(data.counted(1));
      while (!data.empty()) {
        if (is_full(message)) return false;
        entries_.push_back(entry);
        // The log repeats the owner for each string, so the limit counts it again.
        text_.append(entry.owner.size, 0);
        entry.data = slice_of(data.counted(1));
      }
      break;
    case kA:
    case kAaaa:
    case kNull:
    case kSshfp:
      entry.data = slice_of(data.rest());
  }
  if (!data.is_short()) entries_.push_back(entry);
  return !data.is_short();
}

}  // namespace mobius::app::dns
