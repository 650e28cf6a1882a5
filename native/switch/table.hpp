// Tables as the control plane sees them: sets of entries. Indexes are built when a packet asks.
#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <string>

#include "layout.hpp"

namespace mobius::embedded {

// The key's words; for each that is not exact, its mask or upper bound; the priority.
using Match = Words;

struct MemberGroup;

struct Resources : Direct {
  uint64_t timeout_ns;
  std::shared_ptr<const MemberGroup>
      group;  // of an indirect table's entry, as `table_action` named it
  std::string table_action;
};

struct Entry {
  Words record;
  std::string metadata;                    // the controller's own fields, still serialized
  Word holders = 0;                        // a bit for each table that has this entry
  Word age = 0;                            // among equal priorities the older entry wins
  std::shared_ptr<Resources> resources{};  // if the table has any

  void attach(Resources given) {
    resources = std::make_shared<Resources>(std::move(given));
    record.back() = reinterpret_cast<Word>(static_cast<Direct*>(resources.get()));
  }
};

// Entries in key order, so a group is a range. The tables of a sweep share one store, and an entry
// that several of them have is kept once.
using Store = std::multimap<Match, Entry>;

// Debian's clang, which the fuzzers need, cannot compile std::ranges::subrange.
struct StoreRange {
  Store::iterator first, last;
  Store::iterator begin() const { return first; }
  Store::iterator end() const { return last; }
  bool empty() const { return first == last; }
};
using Block = std::shared_ptr<const Word[]>;

class Table {
 public:
  Table(TableLayout layout, TableView& view, std::shared_ptr<Store> store, Word bit,
        std::pmr::memory_resource& blocks);

  const TableLayout& layout() const { return layout_; }
  size_t size() const { return size_; }
  // Counts writes, so that what was derived from the table can tell that it is stale.
  Word version() const { return version_; }
  bool holds(const Entry& entry) const { return entry.holders & bit_; }
  Word bit() const { return bit_; }

  bool has_group(const Word* exact) const { return groups_[slot_of(exact)].entries; }
  Entry* find(const Match& match);
  void insert(const Match& match, const Entry& entry);  // of a match that is absent
  void erase(const Match& match);                       // of one that is present
  void replace(const Match& match, Entry entry);
  StoreRange all() { return {store_->begin(), store_->end()}; }  // other tables' entries too
  StoreRange group(const Word* exact);

  const Entry& default_entry() const { return default_; }
  void set_default(Entry entry);

  // The index of a group, or null if it has no entry.
  const Word* block(const Word* exact);
  // Takes the index that another table has built of the same entries.
  void share_block(const Word* exact, Table& builder);

 private:
  struct Group {
    size_t entries = 0;
    Block block;
  };

  size_t stride() const { return 1 + layout_.exact_words; }
  size_t slot_of(const Word* exact) const;
  void set_block(size_t slot, Block block);
  void note_small_key(size_t slot, Word block);
  void resize(size_t slots);
  void remove_slot(size_t slot);

  const TableLayout layout_;
  TableView& view_;
  const std::shared_ptr<Store> store_;
  const Word bit_;
  std::pmr::memory_resource& blocks_;
  Entry default_;
  size_t size_ = 0;
  Word version_ = 0;
  Words slots_, by_small_key_;
  std::vector<Group> groups_;  // beside the slots
};

}  // namespace mobius::embedded
