#include "maintenance/agenda.h"

#include <algorithm>

namespace firn::maintenance {

void Agenda::Offer(const std::string& table_id) {
  if (const auto due = DueMs(table_id); due && !taken_.contains(table_id)) {
    by_time_.emplace(*due, table_id);
  }
}

void Agenda::Withdraw(const std::string& table_id) {
  if (const auto due = DueMs(table_id)) by_time_.erase({*due, table_id});
}

void Agenda::NoteChange(const std::string& table_id, int64_t position, int64_t now_ms,
                        Timing timing) {
  Withdraw(table_id);
  Entry& entry = waiting_[table_id];
  entry.position = std::min(entry.position, position);
  entry.first_ms = std::min(entry.first_ms, now_ms);
  entry.due_ms = std::min(now_ms + timing.quiet_period_ms, entry.first_ms + timing.max_delay_ms);
  Offer(table_id);
}

std::optional<int64_t> Agenda::DueMs(const std::string& table_id) const {
  const auto found = waiting_.find(table_id);
  return found == waiting_.end() ? std::nullopt : std::optional(found->second.When());
}

std::optional<int64_t> Agenda::NextDueMs() const {
  return by_time_.empty() ? std::nullopt : std::optional(by_time_.begin()->first);
}

std::optional<std::string> Agenda::Take(int64_t now_ms) {
  if (NextDueMs().value_or(INT64_MAX) > now_ms) return std::nullopt;
  std::string table_id = by_time_.begin()->second;
  TakeNow(table_id);
  return table_id;
}

bool Agenda::TakeNow(const std::string& table_id) {
  if (taken_.contains(table_id)) return false;
  Withdraw(table_id);
  const auto entry = waiting_.extract(table_id);
  taken_[table_id] = entry ? entry.mapped().position : INT64_MAX;
  return true;
}

void Agenda::Release(const std::string& table_id, std::optional<int64_t> retry_ms) {
  const int64_t position = taken_.extract(table_id).mapped();
  if (retry_ms) {
    Entry& entry = waiting_[table_id];
    entry.position = std::min(entry.position, position);
    entry.not_before_ms = *retry_ms;
  }
  Offer(table_id);
}

int64_t Agenda::Finished(int64_t read) const {
  for (const auto& [table_id, entry] : waiting_) read = std::min(read, entry.position - 1);
  for (const auto& [table_id, position] : taken_) read = std::min(read, position - 1);
  return read;
}

}  // namespace firn::maintenance
