#include "detect/pattern_index.hpp"

#include <hs/hs.h>
#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/encodings.hpp"

namespace mobius::detect {
namespace {

// Hyperscan's interface for plain strings refuses some that hold a zero.
std::string as_expression(const std::string& text) {
  std::string expression;
  for (const uint8_t& byte : as_bytes(text)) expression += "\\x" + to_hex({&byte, 1});
  return expression;
}

constexpr size_t kFewestCached = 100;

// Null if it is absent, damaged, or for another version or processor, all of which Hyperscan
// checks.
hs_database_t* read_database(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto size = std::filesystem::file_size(path, ignored);
  if (ignored) return nullptr;
  std::string bytes(size, 0);
  std::ifstream(path, std::ios::binary).read(bytes.data(), size);
  std::filesystem::last_write_time(path, std::filesystem::file_time_type::clock::now(), ignored);
  hs_database_t* database = nullptr;
  return hs_deserialize_database(bytes.data(), size, &database) == HS_SUCCESS ? database : nullptr;
}

void write_database(const hs_database_t* database, const std::string& path) {
  char* bytes;
  size_t size;
  if (hs_serialize_database(database, &bytes, &size) != HS_SUCCESS) return;
  const std::string unfinished = path + '.' + std::to_string(gettid());
  std::ofstream(unfinished, std::ios::binary).write(bytes, size);
  free(bytes);
  std::rename(unfinished.c_str(), path.c_str());
}

}  // namespace

Scratch::~Scratch() { hs_free_scratch(scratch_); }

void PatternIndex::compile(const std::string& cache) {
  if (added_.empty()) return;
  std::vector<std::string> texts;
  std::vector<const char*> expressions;
  std::vector<unsigned> flags, ids;
  texts.reserve(added_.size());
  for (const auto& [pattern, rules] : std::exchange(added_, {})) {
    ids.push_back(ids.size());
    flags.push_back(HS_FLAG_SINGLEMATCH | (pattern.second ? HS_FLAG_CASELESS : 0));
    expressions.push_back(texts.emplace_back(as_expression(pattern.first)).c_str());
    first_rule_.push_back(rules_.size());
    rules_.insert(rules_.end(), rules.begin(), rules.end());
  }
  first_rule_.push_back(rules_.size());
  std::string path;
  if (!cache.empty() && texts.size() >= kFewestCached) {
    Hasher name(Hash::kSha256);
    name.add(as_bytes(hs_version()));
    for (const unsigned id : ids) name.add(as_bytes(texts[id] + '/' + std::to_string(flags[id])));
    path = cache + '/' + to_hex(as_bytes(name.finish()));
  }
  hs_database_t* database = path.empty() ? nullptr : read_database(path);
  if (database) return database_.reset(database, hs_free_database);
  hs_compile_error_t* error;
  if (hs_compile_multi(expressions.data(), flags.data(), ids.data(), ids.size(), HS_MODE_BLOCK,
                       nullptr, &database, &error) != HS_SUCCESS) {
    const std::string message = error->message;
    hs_free_compile_error(error);
    throw std::runtime_error("Hyperscan refused the rules' contents: " + message);
  }
  database_.reset(database, hs_free_database);
  if (!path.empty()) write_database(database, path);
  malloc_trim(0);  // compiling takes many times the memory of its result
}

void PatternIndex::fit(Scratch& scratch) const {
  if (database_ && hs_alloc_scratch(database_.get(), &scratch.scratch_) != HS_SUCCESS)
    throw std::bad_alloc();
}

void PatternIndex::find(Bytes bytes, Scratch& scratch, std::vector<RuleId>& found) const {
  if (!database_ || bytes.empty()) return;
  std::pair context(this, &found);
  const auto on_pattern = [](unsigned pattern, unsigned long long, unsigned long long, unsigned,
                             void* raw) {
    const auto [self, list] = *static_cast<decltype(context)*>(raw);
    list->insert(list->end(), self->rules_.begin() + self->first_rule_[pattern],
                 self->rules_.begin() + self->first_rule_[pattern + 1]);
    return 0;
  };
  if (hs_scan(database_.get(), as_text(bytes).data(), bytes.size(), 0, scratch.scratch_, on_pattern,
              &context) != HS_SUCCESS) {
    throw std::runtime_error("Hyperscan could not search a buffer");
  }
}

}  // namespace mobius::detect
