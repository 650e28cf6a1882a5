#include "log/record_writer.hpp"

#include "common/encodings.hpp"
#include "log/spelling.hpp"

namespace mobius {
namespace {

constexpr int kEthernetLink = 1;

std::string printable(Bytes bytes) {
  std::string text(as_text(bytes));
  std::ranges::replace_if(
      text, [](uint8_t byte) { return (byte < ' ' || byte > '~') && byte != '\n' && byte != '\r'; },
      '.');
  return text;
}

void write_buffers(Json& json, std::span<const detect::ShownBuffer> buffers) {
  for (const detect::ShownBuffer& buffer : buffers) {
    json.object([&] {
      json.add("name", buffer.name);
      json.add("value", to_base64(as_bytes(buffer.value)));
      json.add("match_end", buffer.match_end);
    });
  }
}

}  // namespace

void RecordWriter::describe(Alert& alert, const Subject& subject) {
  if (recent_) alert.frames = recent_->behind(alert);
  alert.is_in_eve = settings_.alerts;
  if (!alert.is_in_eve) return;
  details_.clear();
  Json json(details_);
  if (const app::Transaction* const transaction = subject.transaction) {
    json.add("tx_id", transaction->id);
    if (transaction->is_in_alerts())
      json.add_object(transaction->protocol->name, [&] { transaction->write_in_alert(json); });
  }
  if (const Flow* const flow = subject.flow) {
    FlowSummary summary(*flow, {}, {});
    if (subject.transaction) summary.protocols.current = app::id_of(*subject.transaction->protocol);
    summary.write_protocols(json);
    json.add_object("flow", [&] {
      summary.write_counts(json);
      write_ends(json, summary.ends);
    });
  }
  write_payload(json, subject);
  if (!subject.shown.empty())
    json.add_array("buffers", [&] { write_buffers(json, subject.shown); });
  if (settings_.packet && !frame_.empty()) {
    json.add("packet", to_base64(frame_));
    json.add_object("packet_info", [&] { json.add("linktype", kEthernetLink); });
  }
  json.finish();
  alert.details = details_;
}

void RecordWriter::write_payload(Json& json, const Subject& subject) const {
  if (!settings_.payload && !settings_.printable_payload) return;
  Bytes bytes = subject.payload;
  // A transaction's start says the most; a stream's match is in its latest bytes.
  const size_t size = std::min(bytes.size(), settings_.longest_payload);
  if (subject.is_stream) bytes = subject.transaction ? bytes.first(size) : bytes.last(size);
  if (settings_.payload) json.add("payload", to_base64(bytes));
  if (settings_.printable_payload) json.add("payload_printable", printable(bytes));
  json.add("stream", int{subject.is_stream});
}

void RecordWriter::write_transaction(const Flow& flow, const app::Transaction& transaction) {
  const app::Protocol& protocol = *transaction.protocol;
  const app::ProtocolId id = app::id_of(protocol);
  if (!settings_.records[id]) return;
  const Endpoints ends(flow, flow.client ^ transaction.record_direction());
  for (size_t index = 0; index < transaction.record_count(); ++index) {
    const size_t begin = output_.record_text.size();
    Json json(output_.record_text);
    write_heading(json, {protocol.name, flow.last_packet, id_of(&flow), ends,
                         merger_.interface_of(flow.last_packet.ingress_port)});
    if (protocol.numbers_records) json.add("tx_id", transaction.id);
    json.add_object(protocol.name,
                    [&] { transaction.write_record(json, index, settings_.extended[id]); });
    json.finish();
    output_.records.push_back({flows_.now(), begin, output_.record_text.size() - begin});
  }
}

void RecordWriter::write_flow(const Flow& flow, Ending why) {
  if (!settings_.flows) return;
  output_.flows.emplace_back(flow, flows_.now(), why).losses =
      settings_.flow_losses ? flow.losses : 0;
}

}  // namespace mobius
