// Decides which rules match one direction of a transaction, as far as that has got.
//
// A rule becomes a candidate when its fast pattern is found, and then waits until it matches, which
// it does once, or until nothing that is still to come could make it match.
#pragma once

#include "detect/evaluator.hpp"

namespace mobius::detect {

struct TransactionInspection {
  const PacketContext& context;
  Flow& flow;
  const std::shared_ptr<app::Transaction>& transaction;
  app::Direction direction;
  Bytes raw;    // the message as it was sent, or its latest part
  bool paused;  // nothing more may come for some time
};

class TransactionEvaluator {
 public:
  explicit TransactionEvaluator(Evaluator& evaluator) : evaluator_(evaluator) {}

  // After the evaluator's have been set. Open transactions are inspected anew.
  void change_rules(bool is_inline);
  // Adds to the evaluator's matches.
  void evaluate(const TransactionInspection& inspection);
  // Whether something has been put off that a pause should settle.
  static bool awaits_pause(const app::Transaction& transaction, app::Direction direction);

 private:
  struct Candidate {
    RuleId rule;
    uint32_t matched_parts = 0;
  };
  // How much of a growing input has been searched.
  struct Searched {
    uint32_t values = 0, last_size = 0;
    bool last_grows = false;

    bool operator==(const Searched&) const = default;
  };
  struct Progress {
    uint64_t rules_version = 0;
    std::optional<app::Stage> stage;  // at the latest inspection
    std::vector<Candidate> waiting;   // by rule
    std::vector<uint64_t> fired;      // the signatures' keys, which outlast a reload
    std::vector<Searched> searched;   // for each input that grows
    int64_t credit = 0;               // work that it may cause before more bytes earn more
    int64_t paid_for = 0;             // how long its longest growing value was
    uint64_t state_version = 0;
    bool awaits_pause = false;
    bool reads_raw = false;  // a rule that waits also reads the stream
  };
  struct Memory;
  enum class Outcome { kNever, kWaits, kMatches };

  std::span<app::Values::Value> values_of(InputId id, bool is_transformed);
  bool has_grown(Progress& progress, bool& is_urgent);
  void search_whole(const Progress& progress);
  void search_growing(Progress& progress);
  void search(InputId id, Searched had);
  void gather(Progress& progress);
  Outcome decide(Candidate& candidate, Progress& progress);
  Outcome match_part(const Tests& tests, InputId input);
  std::vector<ShownBuffer> show(RuleId id);

  Evaluator& evaluator_;
  bool inline_ = false;
  uint64_t rules_version_ = 0;

  // Of the inspection in hand.
  const TransactionInspection* inspection_ = nullptr;
  const TransactionIndex::Group* group_ = nullptr;
  app::Stage stage_ = 0;
  uint64_t turn_ = 0;
  struct Cached {
    uint64_t read_in = 0, transformed_in = 0;
    app::Values values;
  };
  std::vector<Cached> cache_;  // by InputId
  std::vector<RuleId> found_;
  std::vector<Candidate> candidates_;
};

}  // namespace mobius::detect
