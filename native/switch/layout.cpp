#include "layout.hpp"

#include <stdexcept>

namespace mobius::embedded {
namespace {

class LayoutReader {
 public:
  explicit LayoutReader(std::span<const Word> numbers) : numbers_(numbers) {}

  template <typename... Members>
  void operator()(Members&... members) {
    (read(members), ...);
  }

 private:
  template <typename Number>
  void read(Number& number) {
    if (numbers_.empty()) throw std::invalid_argument("the layout is cut short");
    number = static_cast<Number>(numbers_.front());
    numbers_ = numbers_.subspan(1);
  }

  template <typename Item>
  void read(std::vector<Item>& items) {
    Word size;
    for (read(size); size; --size) read(items.emplace_back());
  }

  void read(Place& p) { (*this)(p.id, p.position, p.width); }
  void read(MatchField& f) { (*this)(f.place, f.kind); }
  void read(ActionLayout& a) { (*this)(a.id, a.scope, a.does_nothing, a.parameters); }
  void read(SweepLayout& s) { (*this)(s.descending, s.tables); }
  void read(ArrayLayout& a) {
    (*this)(a.kind, a.id, a.offset, a.size, a.width, a.cell_bytes, a.is_signed);
  }
  void read(ProfileLayout& p) {
    (*this)(p.id, p.table, p.size, p.has_selector, p.max_group_size, p.sized_by_members,
            p.max_weight);
  }
  void read(TableLayout& t) {
    (*this)(t.id, t.hidden, t.capacity, t.const_entries, t.const_default, t.counted, t.metered,
            t.ages, t.prioritised, t.profile, t.is_value_set, t.index, t.small_keys, t.exact_words,
            t.key_words, t.record_words, t.fields, t.actions, t.default_record);
  }

  std::span<const Word> numbers_;
};

}  // namespace

Layout read_layout(std::span<const Word> numbers) {
  Layout layout;
  LayoutReader{numbers}(layout.memory_bytes, layout.tables, layout.sweeps, layout.arrays,
                        layout.profiles);
  return layout;
}

}  // namespace mobius::embedded
