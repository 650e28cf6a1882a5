// The filter in front of a sweep, compiled into the program. filters.cpp is the writer.
//
// A key's *gram* is its first four bytes, or fewer. The grams at two neighbouring positions share
// all but a byte each, and those shared bytes pick a cell: one load serves both. Each gram's own
// hash then picks two bits of the cell. A factor's low zero bits push out the bytes that do not
// count. A few short prefixes need no loads at all: each nibble picks a byte of a vector.
#pragma once

#include "bits.hpp"

namespace mobius::embedded {

// The word that has a value's bytes in network order.
MOBIUS_INLINE Word as_bytes(Word value) { return __builtin_bswap64(value); }

MOBIUS_INLINE uint32_t cell_of(const Filter& filter, uint32_t odd_gram) {
  return odd_gram * filter.cell_factor >> filter.cell_shift;
}

// The second bit is inverted, or a gram of zeros would pick one bit twice.
MOBIUS_INLINE uint32_t bits_of(const Filter& filter, uint32_t gram) {
  const uint32_t hash = gram * filter.bit_factor;
  return 1u << 31 >> (hash >> 27) | 1u << 31 >> (~hash >> 22 & 31);
}

#ifdef __AVX2__

// Vector types and builtins, because <immintrin.h> alone takes a second to compile.
using Words4 = Word __attribute__((vector_size(32)));
using Grams = uint32_t __attribute__((vector_size(32)));
using Shorts = short __attribute__((vector_size(32)));
using Chars = char __attribute__((vector_size(32)));

// Plain loads, by indices that are extracted in pairs: the gather instruction is slower on AMD, and
// much slower on patched Intel.
MOBIUS_INLINE Grams gather(const uint32_t* cells, Grams numbers) {
  const auto pairs = Words4(numbers);
  const auto cell = [&](int i) { return cells[uint32_t(pairs[i / 2] >> 32 * (i % 2))]; };
  return Grams{cell(0), cell(1), cell(2), cell(3), cell(4), cell(5), cell(6), cell(7)};
}

// For the first eight positions of each half, a short whose sign says whether its gram passes.
MOBIUS_INLINE Shorts sift_halves(const Filter& filter, Words4 bytes) {
  constexpr Chars kEven = {0, 1, 2, 3, 2, 3, 4, 5, 4, 5, 6, 7, 6, 7, 8, 9,
                           0, 1, 2, 3, 2, 3, 4, 5, 4, 5, 6, 7, 6, 7, 8, 9};
  const auto even = Grams(__builtin_ia32_pshufb256(Chars(bytes), kEven ^ 7));
  const auto odd = Grams(__builtin_ia32_pshufb256(Chars(bytes), (kEven + 1) ^ 7));
  const Grams cells = gather(filter.cells, odd * filter.cell_factor >> filter.cell_shift);
  const auto signs = [&](Grams grams) {
    const Grams hash = grams * filter.bit_factor;
    return cells << (hash >> 27) & cells << (~hash >> 22 & 31);
  };
  return __builtin_ia32_pblendw256(Shorts(signs(even) >> 16), Shorts(signs(odd)), 0xaa);
}

// A bit for each of the 32 positions that start in the first four of five words.
MOBIUS_INLINE uint32_t sift_words(const Filter& filter, const Word* words) {
  const Words4 front = {words[0], words[1], words[2], words[3]};
  const Words4 next = {words[1], words[2], words[3], words[4]};
  const Shorts first = sift_halves(filter, front), second = sift_halves(filter, next);
  return __builtin_ia32_pmovmskb256(Chars(__builtin_ia32_packsswb256(first, second)));
}

MOBIUS_INLINE uint32_t sift_nibbles(const NibbleFilter& filter, const Word* words) {
  const Words4 front = {words[0], words[1], words[2], words[3]};
  const Words4 next = {words[1], words[2], words[3], words[4]};
  const auto look_up = [](const uint8_t* table, Words4 nibbles) {
    const Word first = load_raw<Word>(table), second = load_raw<Word>(table + 8);
    return __builtin_ia32_pshufb256(Chars(Words4{first, second, first, second}),
                                    Chars(nibbles) & 15);
  };
  const auto allowed = [&](size_t at, Words4 bytes) {
    return look_up(filter.high[at], bytes >> 4) & look_up(filter.low[at], bytes);
  };
  const Chars buckets = allowed(0, front) & allowed(1, front << 8 | next >> 56) &
                        allowed(2, front << 16 | next >> 48);
  constexpr Chars kInOrder = {7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8,
                              7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8};
  return ~__builtin_ia32_pmovmskb256(__builtin_ia32_pshufb256(buckets, kInOrder) == 0);
}

#else

MOBIUS_INLINE uint32_t sift_words(const Filter& filter, const Word* words) {
  uint32_t passed = 0;
#pragma GCC unroll 16
  for (int at = 0; at < 32; at += 2) {
    const Word bytes =
        as_bytes((DoubleWord{words[at / 8]} << 64 | words[at / 8 + 1]) << at % 8 * 8 >> 64);
    const uint32_t absent = ~filter.cells[cell_of(filter, bytes >> 8)];
    passed |= uint32_t{!(absent & bits_of(filter, bytes))} << at;
    passed |= uint32_t{!(absent & bits_of(filter, bytes >> 8))} << (at + 1);
  }
  return passed;
}

#endif

MOBIUS_INLINE uint32_t sift_short(const SweepView& view, const Word* words) {
#ifdef __AVX2__
  if (view.nibbles) return sift_nibbles(*view.nibbles, words);
#endif
  return view.short_grams.cells ? sift_words(view.short_grams, words) : 0;
}

// A bit for each position of a window at which a lane may have something to do. The
// words are in order, and the first byte of each is its highest.
template <size_t kLanes>
MOBIUS_INLINE Openings sift(const SweepView& view, const Word* window) {
  Openings open{0, view.busy_defaults};
  for (size_t first = 0; first < kLanes; first += 32, window += 4) {
    if (view.long_grams.cells) open.by_long |= Word{sift_words(view.long_grams, window)} << first;
    open.others |= Word{sift_short(view, window)} << first;
  }
  constexpr Word kEveryLane = ~Word{0} >> (64 - kLanes);
  return {open.by_long & kEveryLane, open.others & kEveryLane};
}

}  // namespace mobius::embedded
