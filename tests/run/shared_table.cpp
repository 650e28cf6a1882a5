// Prints what test_shared_table.py expects of native/common/shared_table.hpp.
#include "common/shared_table.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstdio>

using Key = std::array<uint64_t, 2>;
using Table = mobius::SharedTable<Key, uint64_t>;

uint64_t count(Table& table, uint64_t key) {
  return table.update({key, 0}, [](uint64_t& value) { return ++value; });
}

pid_t in_another_process(Table& table, auto&& work) {
  const int descriptor = table.memory().share();
  if (const pid_t child = fork()) return child;
  Table own(64);
  own.memory().join(descriptor);
  work(own);
  _exit(0);
}

int main() {
  Table table(64);
  for (uint64_t key = 1; key <= 1000; ++key) count(table, 0), count(table, key);
  int kept = 0;
  for (uint64_t key = 938; key <= 1000; ++key) kept += table.find({key, 0}).has_value();
  std::printf("bounded %d %lu %lu\n", kept, table.evicted(), *table.find({0, 0}));

  const auto add = [](Table& own) {
    for (int turn = 0; turn < 20000; ++turn) count(own, 0);
  };
  const pid_t adder = in_another_process(table, add);
  add(table);
  waitpid(adder, nullptr, 0);
  std::printf("shared %lu\n", *table.find({0, 0}));

  const pid_t holder = in_another_process(
      table, [](Table& own) { own.update({0, 0}, [](uint64_t&) { raise(SIGSTOP); }); });
  waitpid(holder, nullptr, WUNTRACED);
  std::printf("stopped %lu\n", count(table, 0));
  kill(holder, SIGKILL);
  waitpid(holder, nullptr, 0);
  std::printf("killed %lu\n", count(table, 0));

  int whole = 0;
  for (uint64_t round = 1; round <= 50; ++round) {
    const pid_t busy = in_another_process(table, [](Table& own) {
      for (uint64_t key = 0; key < 100'000'000; ++key) count(own, key % 100);
    });
    usleep(2000);
    kill(busy, SIGKILL);
    waitpid(busy, nullptr, 0);
    for (uint64_t key = 0; key < 64; ++key) count(table, round * 10000 + key);
    for (uint64_t key = 0; key < 64; ++key) whole += count(table, round * 10000 + key) == 2;
  }
  std::printf("whole %d\n", whole);
}
