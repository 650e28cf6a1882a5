#include "worker/worker.hpp"

#include "flow/tcp.hpp"

namespace mobius {
namespace {

// The switch gives a core these only for their alerts, or not at all.
bool is_withheld(const Report& report) {
  const uint8_t why = report.header->dropped;
  return (report.header->shed && !report.has(FLAG_RELEASED)) ||
         (why && why < DROPPED_NO_ROUTE && why != DROPPED_SIGNATURE);
}

// A SYN may begin another connection, whose verdict is its own.
bool is_dropped(const Flow* flow, const Packet& packet) {
  return flow && flow->verdict == FlowVerdict::kDropped && !is_bare_syn(packet);
}

// The segment at its length on the wire, with zeros for bytes.
Packet uncut(Packet segment) {
  static const std::vector<uint8_t> zeros(1 << 16);
  const size_t length = length_of(segment);
  segment.payload = Bytes(zeros).first(std::min(length, zeros.size()));
  segment.missing = length - segment.payload.size();
  return segment;
}

}  // namespace

// A frame's whole way: switch, decode, flow, stream, app, detect, log.
Outcome Worker::process(const Record& record, Entry entry) {
  const std::optional<Record> reported =
      switch_ && entry == Entry::kSource ? pass_switch(record) : record;
  if (!reported) return {};
  const bool is_raw = settings_.reads_captures && !switch_;
  const Report report = is_raw ? Report::from_capture(record) : Report::from_switch(*reported);
  const bool waits = entry == Entry::kSource && plugins_.has_plugins() && report.has(FLAG_TO_CORE);
  if (!waits) records_.remember(report, settings_.tunnels, settings_.workers);
  if (report.header->op != OP_PACKET || !report.has(FLAG_TO_CORE))
    return take_other(report), Outcome{};

  // Plugins take whole batches. They bring the frame back here when it is the rules' turn.
  if (entry == Entry::kSource) ++stats_.packets, stats_.bytes += report.frame.size();
  if (waits) return plugins_.hold(*reported), Outcome{};
  const bool is_wanted = entry == Entry::kSource
                             ? blocks_ || plugins_.claim(report, stats_.unclaimed)
                             : entry == Entry::kListener;
  const bool inspects = is_wanted && !is_withheld(report);
  const bool detects = inspects && detector_.rules();

  Outcome outcome;
  advance(report.clock_ns, report.packet.number);
  records_.set_frame(report.frame);
  decoder_.decode(report.frame, report.cut(), report.clock_ns, [&](const Packet& packet) {
    const bool is_tracked = is_tracked_by_switch(packet, report);
    if (is_tracked && !blocks_) take_counts(packet, report);
    const FlowRef place = flows_.track(packet, report);
    // An ICMP error is told of its flow, and changes nothing in it.
    Flow* const flow =
        place.flow && place.flow->key.protocol == packet.protocol ? place.flow : nullptr;
    Verdict verdict = is_dropped(flow, packet) ? Verdict::kDrop : Verdict::kPass;
    const bool is_read = inspects && flow && flow->is_read(),
               was_dropped = verdict == Verdict::kDrop;

    const Arrival arrival = detects ? detector_.begin(packet, place, report) : Arrival{};
    const bool has_stream = is_read && packet.is_tcp() && (detects || blocks_);
    const Placement placement =
        has_stream ? add_segment(place, packet, arrival, report) : Placement::kOutside;
    if (detects && is_read && packet.protocol == kUdp && !packet.is_tunnel &&
        !report.is_ciphertext())
      app_.add_datagram(place, packet.payload);
    if (detects) verdict = std::max(verdict, detector_.finish(placement));
    if (detects && egress_) reject(packet, report);
    if (flow && packet.is_tcp()) reassembler_.settle(*flow);
    if (flow) app_.settle(*flow);
    if (flow && is_tracked && !blocks_ && !is_raw) follow_release(place, report);
    if (place.flow) flows_.account(*place.flow);

    if (!was_dropped && is_dropped(flow, packet)) verdict = Verdict::kDropFlow;
    outcome.add_layer(packet, flow, verdict, is_tracked);
  });
  records_.set_frame({});
  flows_.keep_to_cap();

  // The alerts wait in `output_` for the merger, which logs them in order.
  if (entry == Entry::kSource) answer(report, outcome.verdict, !is_wanted);
  return outcome;
}

Worker::Worker(const WorkerSettings& settings, std::shared_ptr<Merger> merger,
               std::shared_ptr<BlockSink> sink)
    : settings_(settings),
      merger_(std::move(merger)),
      decoder_(settings_.tunnels, losses_, Defragmenter::kMemoryCap / settings.workers),
      flows_(settings_.flows, losses_, reassembler_),
      records_(events_, flows_, *merger_, output_),
      detector_(flows_, losses_, merger_->thresholds(), merger_->host_bits(), records_,
                output_.alerts),
      app_(flows_, losses_, detector_, records_),
      blocks_(sink ? std::make_unique<BlockAssembler>(settings.blocks,
                                                      settings.flows.memory_cap / 32, sink,
                                                      settings.index, settings.workers)
                   : nullptr),
      reassembler_(settings_.streams, flows_, losses_,
                   blocks_ ? static_cast<StreamListener&>(*blocks_) : app_),
      plugins_(losses_, output_.events) {}

void Worker::lock() {
  mutex_.lock();
  if (switch_) switch_->lock();
}

void Worker::unlock() {
  if (switch_) switch_->unlock();
  mutex_.unlock();
}

std::optional<Record> Worker::pass_switch(const Record& record) {
  collect_counts(header_of<from_host_t>(record.frame).time_ns);
  from_switch_.clear();
  switch_->run(record.head, record.frame, from_switch_);
  if (from_switch_.empty()) {  // too long for it, or looping
    losses_.add(Loss::kLimit, record.frame.size() - FROM_HOST_BYTES);
    return {};
  }
  Record reported(from_switch_.bytes());
  reported.head.time_ns = record.head.time_ns;
  take_report(reported);
  return reported;
}

void Worker::take_report(const Record& record) {
  // A live packet that is handed back leaves by its port, with no report.
  if (record.head.port != CPU_PORT) return egress_(record.head.port, record.frame);
  const Report report = Report::from_switch(record);
  if (report.header->op == OP_RELEASE || report.header->op == OP_COLLECT) return take_other(report);
  if (merger_->keeps(report)) output_.reports.add(record.head, record.frame);
  if (egress_ && report.has(FLAG_FORWARDED)) egress_(report.header->out_port, report.frame);
}

Placement Worker::add_segment(FlowRef place, const Packet& segment, const Arrival& arrival,
                              const Report& report) {
  if (settings_.blocks.sizing && segment.missing)
    return reassembler_.add(place, uncut(segment), arrival, {});
  if (place.flow->sides[place.sender].is_released) {
    reassembler_.resume(place, segment, !report.is_ciphertext());
    if (report.is_ciphertext()) return Placement::kOutside;
  }
  // Blocks hold only bytes that the host was given.
  const bool has_history = !blocks_ && is_tracked_by_switch(segment, report);
  return reassembler_.add(place, segment, arrival, has_history ? report.history() : Bytes{});
}

void Worker::advance(uint64_t clock_ns, uint64_t number) {
  flows_.advance(clock_ns, number);
  decoder_.fragments().advance(clock_ns);
}

void Worker::set_rules(std::shared_ptr<const detect::RuleSet> rules,
                       const WorkerSettings& settings) {
  const auto old = detector_.rules();
  settings_ = settings;
  detector_.set_rules(rules, settings.streams.is_inline);
  app_.configure(rules ? rules->parsing : std::nullopt, settings.flows.midstream);
  events_ = rules ? rules->events : EventSettings{};
  flows_.set_listener(rules ? &app_ : nullptr);
  publish();
}

void Worker::set_plugins(std::vector<PluginNode> nodes, bool is_strict) {
  plugins_.replace(std::move(nodes), is_strict, [&] { run_plugins(); });
}

void Worker::end_batch(uint64_t clock_ns) {
  if (plugins_.has_plugins()) run_plugins();
  collect_counts(std::max(clock_ns, flows_.now().clock_ns));
  advance(clock_ns, 0);
  if (blocks_) blocks_->throw_failure();
  plugins_.throw_failure();
}

void Worker::tick(uint64_t clock_ns) {
  plugins_.tick(clock_ns);
  end_batch(clock_ns);
}

void Worker::finish() {
  plugins_.close_all([&] { run_plugins(); });
  collect_all_counts();
  flows_.finish();
  decoder_.fragments().advance(UINT64_MAX);
  end_batch(0);
}

Counts Worker::counts() const {
  const Defragmenter& fragments = decoder_.fragments();
  const auto& lost = losses_.by_reason();
  Counts counts{
      {"malformed", lost[size_t(Loss::kMalformed)].packets + lost[size_t(Loss::kTooDeep)].packets},
      {"memory", flows_.memory() + fragments.memory()}};
  add_counts(counts, fragments.stats());
  add_counts(counts, flows_.stats());
  add_counts(counts, reassembler_.stats());
  if (!blocks_) add_counts(counts, app_.stats());
  blocks_ ? add_counts(counts, blocks_->stats()) : detector_.add_counts(counts);
  return counts;
}

}  // namespace mobius
