#include "app/ftp/transfer.hpp"

#include "app/file.hpp"

namespace mobius::app {

const Protocol& ftp_data_protocol();

namespace ftp {
namespace {

constexpr Stage kUnderWay = 1;

struct Transfer final : FileCarrier {
  Command command = {};

  size_t memory() const override { return sizeof *this + FileCarrier::memory(); }
  bool is_in_alerts() const override { return false; }
  void write_record(Json&, size_t, bool) const override {}
};

class TransferParser final : public Parser {
 public:
  TransferParser(Session& session, Request request)
      : session_(session), request_(std::move(request)) {}

  size_t read(Direction direction, Bytes bytes) override {
    if (File* const open = file(direction)) open->append(bytes, session_);
    return bytes.size();
  }

  void skip(Direction direction, uint64_t length) override {
    has_gap_[direction] = true;
    if (File* const open = length ? file(direction) : nullptr) open->append_gap(length);
  }

  void close(Direction direction, bool is_orderly) override {
    if (!transfer_ || transfer_->stage(direction) == kComplete) return;
    for (File& own : transfer_->files[direction]) own.close(is_orderly && !has_gap_[direction]);
    transfer_->advance(direction, kComplete);
    if (transfer_->is_complete()) transfer_ = nullptr;
  }

  size_t memory() const override { return sizeof *this + request_.file_name.capacity(); }

 private:
  File* file(Direction direction) {
    if (!std::exchange(has_begun_, true)) {
      transfer_ = &session_.begin_transaction<Transfer>();
      transfer_->command = request_.command;
      // As in Suricata, the command can be tested in the direction that stays silent.
      for (const Direction each : kDirections) transfer_->advance(each, kUnderWay);
    }
    if (!transfer_ || transfer_->stage(direction) == kComplete) return nullptr;
    std::vector<File>& files = transfer_->files[direction];
    const Settings& settings = session_.settings();
    if (files.empty())
      files.emplace_back(settings, settings.body_limits[direction], request_.file_name);
    transfer_->touch(direction);
    return &files.back();
  }

  Session& session_;
  Request request_;
  Transfer* transfer_ = nullptr;
  std::array<bool, 2> has_gap_{};
  bool has_begun_ = false;
};

void read_transfer_command(const Transfer& transfer, Direction, Values& values) {
  if (transfer.command != Command::kUnknown)
    values.add_number(static_cast<uint64_t>(transfer.command));
}

// For a transfer that goes on after its first parser was let go.
std::unique_ptr<Parser> make_later_parser(Session& session) {
  return std::make_unique<TransferParser>(session, Request{Command::kUnknown, {}});
}

}  // namespace

Announcement announcement_of(const Request& request) {
  return {&ftp_data_protocol(), [request](Session& session) {
            return std::make_unique<TransferParser>(session, request);
          }};
}

}  // namespace ftp

const Protocol& ftp_data_protocol() {
  constexpr std::array kStages{ftp::kUnderWay, ftp::kUnderWay};
  static const Protocol protocol{
      .name = "ftp-data",
      .on_tcp = true,
      .make_parser = ftp::make_later_parser,
      .buffers = with_file_buffers(
          kStages, {{"ftpdata.command", kStages, reader<ftp::Transfer, ftp::read_transfer_command>,
                     Buffer::kHidden}})};
  return protocol;
}

}  // namespace mobius::app
