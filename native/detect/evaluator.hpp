// Decides which rules match a packet or the newest bytes of a stream.
#pragma once

#include <chrono>

#include "common/losses.hpp"
#include "detect/host_bits.hpp"
#include "detect/rule_set.hpp"
#include "detect/stream_matcher.hpp"

namespace mobius::detect {

// One way of reading a stream.
struct Reading {
  RuleStream& stream;
  StreamBuffer& bytes;
  std::vector<PendingMatch>& pending;
  bool is_second;
};

// Something to evaluate: a packet, new bytes of a stream, both at once, or a stream's pause.
struct Inspection {
  Inspection(const PacketContext& context, FlowRef place, Arrival arrival = {})
      : context(context), place(place), arrival(arrival) {}

  const PacketContext& context;
  FlowRef place;
  Arrival arrival;

  bool has_packet = false;
  bool reads_payload = true;  // not if it was evaluated before, or will be as a tunnel's next layer
  bool alone = false;         // the payload joins no stream, so stream rules read it too
  bool conflicts = false;
  bool was_overruled = false;  // by the first copy, so only rules on single segments read it

  const Reading* reading = nullptr;
  int64_t fresh = 0;    // where its new bytes start
  bool paused = false;  // no more bytes of this message will come
};

// A buffer that a traced rule has read.
struct ShownBuffer {
  std::string name, value;
  int64_t match_end;
};

struct RuleMatch {
  RuleId rule;
  Cause cause;
  PacketRef packet;
  bool in_stream;  // or in a transaction
  std::shared_ptr<const app::Transaction> transaction = nullptr;
  std::vector<ShownBuffer> shown = {};
};

MOBIUS_COUNTERS(EvaluatorStats, evaluated_bytes, postponed);

struct RuleProfile {
  uint64_t hits = 0, work = 0, nanoseconds = 0;
};

class Evaluator {
 public:
  Evaluator(Losses& losses, HostBitTable& host_bits) : losses_(losses), host_bits_(host_bits) {}

  void set_rules(std::shared_ptr<const RuleSet> rules, bool is_inline);
  const std::shared_ptr<const RuleSet>& rule_set() const { return set_; }
  const Rule& rule(RuleId id) const { return set_->rules[id]; }

  // Sets flowbits, and adds to `matches`. False if there was nothing to do.
  bool evaluate(const Inspection& inspection);
  // Notes on which sides of the flow a rule that has no trigger could match now.
  void arm_followers(Flow& flow) const;

  // Whether a match's xbits have been applied, and are not left to the merger.
  bool applies_host_bits() const { return applies_host_bits_; }

  // What rules on transactions share with these.
  bool header_allows(const Rule& rule, const PacketContext& context, bool in_stream) const;
  // The rule's tests of the packet's headers, and of these bytes as its payload.
  Match match_unparsed(const Rule& rule, const PacketContext& context, Bytes payload);
  void note_match(RuleMatch match, const PacketContext& context, Flow* flow);
  // Counts these bytes as lost if a limit has been met since `before`.
  void count_limit_hits(const MatchCosts& before, size_t bytes);
  // Changes whenever a rule writes a flowbit or a flowint.
  uint64_t state_version() const { return state_version_; }
  MatchCosts& costs() { return costs_; }
  Scratch& scratch() { return scratch_; }
  RuleProfile& profile_of(RuleId id) { return profile_[id]; }
  // Runs `attempt`, and charges the rule for it.
  void charge(RuleId id, auto&& attempt) {
    using Clock = std::chrono::steady_clock;
    const uint64_t work_before = costs_.work;
    const auto start = set_->is_timed ? Clock::now() : Clock::time_point();
    attempt();
    if (costs_.work != work_before) profile_[id].work += costs_.work - work_before;
    if (set_->is_timed)
      profile_[id].nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  }

  void add_counts(Counts& counts) const;
  const std::vector<RuleProfile>& profile() const { return profile_; }

  std::vector<RuleMatch> matches;

 private:
  void gather(const Inspection& inspection);
  void try_on_packet(RuleId id, const Inspection& inspection);
  void try_on_stream(RuleId id, const Inspection& inspection, bool is_candidate,
                     const PendingMatch* old);
  bool note_pattern(const Rule& rule, const Inspection& inspection, PendingMatch& pending,
                    bool is_new);
  void decide(const Rule& rule, const Inspection& inspection, PendingMatch pending);
  bool conditions_hold(const Rule& rule, const Inspection& inspection, bool in_stream) const;
  void record(const RuleMatch& match, const Inspection& inspection);
  void count_evaluated(const Reading& reading, int64_t from, int64_t to);

  Losses& losses_;
  HostBitTable& host_bits_;
  std::shared_ptr<const RuleSet> set_;
  Scratch scratch_;
  bool inline_ = false, applies_host_bits_ = false;
  uint64_t state_version_ = 0;
  MatchCosts costs_{};
  EvaluatorStats stats_{};
  std::vector<RuleProfile> profile_;
  std::vector<RuleId> candidates_;
  std::vector<PendingMatch> old_pending_;
};

}  // namespace mobius::detect
