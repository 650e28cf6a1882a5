#include "detect/transaction_evaluator.hpp"

#include "detect/flow_variables.hpp"

namespace mobius::detect {
namespace {

// Rules read a growing body from its start, so each new byte pays for only so much of that. Without
// credit they wait for more bytes, a pause or the end. Inline, waiting lets bytes through.
constexpr int64_t kPassiveCreditPerByte = 16, kInlineCreditPerByte = 4096;
constexpr int64_t kTransformWork = 8;

}  // namespace

struct TransactionEvaluator::Memory final : app::Attachment {
  std::array<Progress, 2> sides;

  size_t memory() const override {
    size_t memory = sizeof *this;
    for (const Progress& side : sides) {
      memory += side.waiting.capacity() * sizeof(Candidate) +
                side.fired.capacity() * sizeof(uint64_t) +
                side.searched.capacity() * sizeof(Searched);
    }
    return memory;
  }
};

void TransactionEvaluator::change_rules(bool is_inline) {
  inline_ = is_inline;
  ++rules_version_;
  cache_.clear();
  if (const auto& rules = evaluator_.rule_set()) cache_.resize(rules->transactions.input_count());
}

bool TransactionEvaluator::awaits_pause(const app::Transaction& transaction,
                                        app::Direction direction) {
  const auto* const memory = static_cast<const Memory*>(transaction.detection.get());
  return memory && memory->sides[direction].awaits_pause;
}

void TransactionEvaluator::evaluate(const TransactionInspection& inspection) {
  app::Transaction& transaction = *inspection.transaction;
  const app::Direction direction = inspection.direction;
  group_ = &evaluator_.rule_set()->transactions.group(*transaction.protocol, direction);
  if (group_->empty()) return;
  inspection_ = &inspection;
  stage_ = transaction.stage(direction);
  ++turn_;

  // Most messages come whole, and nothing is remembered of them.
  if (stage_ != app::kComplete && !transaction.detection)
    transaction.detection = std::make_unique<Memory>();
  Progress passing;
  Progress& progress = transaction.detection
                           ? static_cast<Memory&>(*transaction.detection).sides[direction]
                           : passing;
  if (std::exchange(transaction.revised[direction], false) ||
      progress.rules_version != rules_version_)
    progress = {rules_version_, {}, {}, std::move(progress.fired), {}};

  bool is_urgent = inspection.paused || progress.stage != stage_;
  const bool has_news = has_grown(progress, is_urgent);
  if (!is_urgent && progress.credit < 0) return void(progress.awaits_pause = true);
  const bool was_put_off = std::exchange(progress.awaits_pause, false);
  const bool has_new_state = std::exchange(progress.state_version, evaluator_.state_version()) !=
                             evaluator_.state_version();
  if (!is_urgent && !has_news && !was_put_off && !has_new_state && !progress.reads_raw) return;

  const MatchCosts before = evaluator_.costs();
  gather(progress);
  progress.waiting.clear();
  progress.reads_raw = false;
  for (Candidate& candidate : candidates_) {
    const Rule& rule = evaluator_.rule(candidate.rule);
    const bool is_due = is_urgent || has_news || was_put_off || !rule.tests.empty() ||
                        !rule.flowbits.empty() || !rule.flowints.empty();
    Outcome outcome = Outcome::kWaits;
    if (is_due) evaluator_.charge(candidate.rule, [&] { outcome = decide(candidate, progress); });
    if (stage_ != app::kComplete && outcome == Outcome::kWaits)
      progress.waiting.push_back(candidate);
    progress.reads_raw |= outcome == Outcome::kWaits && !rule.tests.empty();
    if (outcome != Outcome::kMatches) continue;
    if (stage_ != app::kComplete) progress.fired.push_back(rule.signature.key());
    evaluator_.note_match({candidate.rule, Cause::kFlagged, inspection.flow.last_packet, true,
                           inspection.transaction, show(candidate.rule)},
                          inspection.context, &inspection.flow);
  }
  progress.stage = stage_;
  progress.credit -= evaluator_.costs().work - before.work;
  evaluator_.count_limit_hits(before, inspection.raw.size());
  transaction.on_inspected(direction);
}

std::span<app::Values::Value> TransactionEvaluator::values_of(InputId id, bool is_transformed) {
  const TransactionIndex::Input& input = group_->inputs[id];
  auto& [read_in, transformed_in, values] = cache_[id];
  if (std::exchange(read_in, turn_) != turn_) {
    values.clear();
    input.buffer->read(*inspection_->transaction, inspection_->direction, values);
    if (stage_ == app::kComplete) {
      for (auto& value : values.all()) value.is_growing = false;
    }
  }
  if (!is_transformed || std::exchange(transformed_in, turn_) == turn_) return values.all();
  for (auto& [bytes, is_growing] : values.all()) {
    for (const Transform& transform : *input.transforms) {
      if (is_growing && !transform.keeps_prefix()) bytes = {};
      if (bytes.empty()) break;
      std::string& result = values.make();
      evaluator_.costs().work += kTransformWork * bytes.size();
      transform.apply(as_text(bytes), result);
      bytes = as_bytes(result);
    }
  }
  return values.all();
}

// It is urgent if a value has ended, as its bytes may soon be let go.
bool TransactionEvaluator::has_grown(Progress& progress, bool& is_urgent) {
  if (stage_ == app::kComplete) return true;
  int64_t most_new = 0;
  bool has_news = false;
  auto searched = progress.searched.begin();
  for (const InputId id : group_->growing) {
    const TransactionIndex::Input& input = group_->inputs[id];
    const Searched had = searched == progress.searched.end() ? Searched{} : *searched++;
    if (stage_ < input.buffer->stages[inspection_->direction]) continue;
    const auto values = values_of(id, false);
    if (values.empty()) continue;
    const auto& [last, grows] = values.back();
    is_urgent |= values.size() != had.values || grows != had.last_grows;
    has_news |= last.size() != had.last_size;
    most_new = std::max(most_new, std::ssize(last));
  }
  const int64_t earning =
      std::max<int64_t>(0, most_new - std::exchange(progress.paid_for, most_new));
  progress.credit += (1 + earning) * (inline_ ? kInlineCreditPerByte : kPassiveCreditPerByte);
  return has_news;
}

// Adds to `found_` the rules whose fast patterns are in what has come since `had`.
void TransactionEvaluator::search(InputId id, Searched had) {
  const TransactionIndex::Input& input = group_->inputs[id];
  // A transform moves bytes, so its result is searched whole.
  const auto values = values_of(id, true);
  for (size_t at = had.values - (had.values > 0); at < values.size(); ++at) {
    const bool goes_on = at + 1 == had.values && input.transforms->empty();
    const size_t known = goes_on ? std::min<size_t>(had.last_size, values[at].bytes.size()) : 0;
    const Bytes fresh = values[at].bytes.subspan(known - std::min(known, kLongestFastPattern - 1));
    input.patterns.find(fresh, evaluator_.scratch(), found_);
    evaluator_.costs().work += fresh.size();
  }
}

void TransactionEvaluator::search_whole(const Progress& progress) {
  if (progress.stage == stage_) return;
  for (const InputId id : group_->whole) {
    const app::Stage from = group_->inputs[id].buffer->stages[inspection_->direction];
    if (progress.stage < from && from <= stage_) search(id, {});
  }
}

void TransactionEvaluator::search_growing(Progress& progress) {
  for (size_t place = 0; place < group_->growing.size(); ++place) {
    const InputId id = group_->growing[place];
    const TransactionIndex::Input& input = group_->inputs[id];
    if (stage_ < input.buffer->stages[inspection_->direction]) continue;
    const Searched had = place < progress.searched.size() ? progress.searched[place] : Searched{};
    if (stage_ != app::kComplete) {
      const auto values = values_of(id, false);
      progress.searched.resize(group_->growing.size());
      if (!values.empty()) {
        progress.searched[place] = {uint32_t(values.size()), uint32_t(values.back().bytes.size()),
                                    values.back().is_growing};
      }
      if (progress.searched[place] == had) continue;
    }
    if (!input.patterns.empty()) search(id, had);
  }
}

// Fills `candidates_` with those that wait, and those whose fast patterns have now come.
void TransactionEvaluator::gather(Progress& progress) {
  found_.clear();
  if (!progress.stage) found_ = group_->unfiltered;
  search_whole(progress);
  search_growing(progress);
  if (found_.empty()) return void(candidates_ = progress.waiting);
  std::ranges::sort(found_);
  found_.erase(std::unique(found_.begin(), found_.end()), found_.end());

  candidates_.clear();
  auto waiting = progress.waiting.begin();
  for (const RuleId id : found_) {
    while (waiting != progress.waiting.end() && waiting->rule <= id)
      candidates_.push_back(*waiting++);
    if (!candidates_.empty() && candidates_.back().rule == id) continue;
    const Rule& rule = evaluator_.rule(id);
    if (!evaluator_.header_allows(rule, inspection_->context, true) ||
        std::ranges::count(progress.fired, rule.signature.key())) {
      continue;
    }
    ++evaluator_.profile_of(id).hits;
    candidates_.push_back({id});
  }
  candidates_.insert(candidates_.end(), waiting, progress.waiting.end());
}

TransactionEvaluator::Outcome TransactionEvaluator::decide(Candidate& candidate,
                                                           Progress& progress) {
  const Rule& rule = evaluator_.rule(candidate.rule);
  // A rule that matches later in this message may yet set what this one tests.
  if (!variables_allow(rule, &inspection_->flow)) return Outcome::kWaits;
  const auto inputs = evaluator_.rule_set()->transactions.inputs_of(candidate.rule);
  bool waits = false;
  for (const bool grows : {false, true}) {
    for (size_t at = 0; at < inputs.size() && !waits; ++at) {
      if (candidate.matched_parts >> at & 1 || group_->inputs[inputs[at]].grows() != grows)
        continue;
      const Outcome outcome = match_part(rule.parsed[at].tests, inputs[at]);
      if (outcome == Outcome::kNever) return outcome;
      waits = outcome == Outcome::kWaits && !grows;
      candidate.matched_parts |= (outcome == Outcome::kMatches) << at;
    }
  }
  if (std::popcount(candidate.matched_parts) < std::ssize(inputs)) return Outcome::kWaits;

  const bool can_wait = stage_ != app::kComplete && !inspection_->paused && !inline_;
  const Match raw = evaluator_.match_unparsed(rule, inspection_->context, inspection_->raw);
  if (raw == Match::kNo) return Outcome::kWaits;
  if (!can_wait || (raw == Match::kYes && !tests_absence(rule))) return Outcome::kMatches;
  progress.awaits_pause = true;
  return Outcome::kWaits;
}

TransactionEvaluator::Outcome TransactionEvaluator::match_part(const Tests& tests, InputId id) {
  const TransactionIndex::Input& input = group_->inputs[id];
  if (stage_ < input.buffer->stages[inspection_->direction]) return Outcome::kWaits;
  for (const auto& [bytes, is_growing] : values_of(id, true)) {
    if (bytes.empty() && input.grows()) continue;
    const Match match = Matcher(tests, bytes, evaluator_.costs()).run(is_growing);
    if (match == Match::kYes || (match == Match::kSoFar && !is_growing)) return Outcome::kMatches;
  }
  return input.grows() ? Outcome::kWaits : Outcome::kNever;
}

std::vector<ShownBuffer> TransactionEvaluator::show(RuleId id) {
  const Rule& rule = evaluator_.rule(id);
  std::vector<ShownBuffer> shown;
  for (size_t at = 0; rule.is_traced && at < rule.parsed.size(); ++at) {
    for (const auto& value :
         values_of(evaluator_.rule_set()->transactions.inputs_of(id)[at], true)) {
      Matcher matcher(rule.parsed[at].tests, value.bytes, evaluator_.costs());
      if (matcher.run() == Match::kNo) continue;
      shown.push_back({rule.parsed[at].buffer, std::string(as_text(value.bytes)), matcher.end()});
      break;
    }
  }
  return shown;
}

}  // namespace mobius::detect
