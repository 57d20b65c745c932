#include "access/audit_chain.h"

#include <ranges>

#include "base/digest.h"
#include "base/parallel.h"
#include "base/text.h"

namespace firn::access {
namespace {

constexpr std::string_view kHashField = R"(,"hash":")";
constexpr size_t kFilesAtOnce = 16;

std::string StartOf(int64_t seq) { return fmt::format(R"({{"seq":{},)", seq); }
std::string LinkTo(std::string_view hash) { return fmt::format(R"(,"previous":"{}")", hash); }

// Takes a file's first line on trust, so that one fault does not fault all that follow it.
ChainHead HeadBefore(std::string_view lines) {
  const Json first = ParseJson(Cut(lines, '\n').first).value_or(Json());
  return {std::max<int64_t>(1, Get<int64_t>(first, "seq").value_or(1)) - 1,
          Get<std::string>(first, "previous").value_or("")};
}

}  // namespace

std::string ChainHead::Append(std::string_view record) {
  std::string line = StartOf(++seq);
  line.append(record.substr(1, record.size() - 2)).append(LinkTo(hash));
  hash = Sha256Hex(line);
  return line.append(kHashField).append(hash).append("\"}\n");
}

Status ChainHead::Follow(std::string_view lines) {
  if (lines.empty()) return Invalid("it is empty");
  for (int number = 1; !lines.empty(); ++number) {
    const std::string_view line = Cut(lines, '\n').first;
    const std::string_view hashed = line.substr(0, line.rfind(kHashField));
    std::string own = Sha256Hex(hashed);
    lines.remove_prefix(hashed.size());
    if (!Consume(lines, fmt::format("{}{}\"}}\n", kHashField, own)))
      return Invalid("line {} does not match its hash", number);
    if (!hashed.starts_with(StartOf(seq + 1)) || !hashed.ends_with(LinkTo(hash)))
      return Invalid("line {} does not follow record {}", number, seq);
    ++seq;
    hash = std::move(own);
  }
  return {};
}

std::string ChainHead::NextKey() const {
  return fmt::format("{}{:016}.jsonl", kAuditFolder, seq + 1);
}

Result<std::vector<std::string>> AuditFiles(storage::ObjectStore& store, int64_t seq) {
  const std::string end = ChainHead{seq}.NextKey();
  std::vector<std::string> keys;
  for (storage::ObjectInfo& file : FIRN_TRY(store.List(kAuditFolder, "", SIZE_MAX))) {
    if (file.key < end && file.key.ends_with(".jsonl")) keys.push_back(std::move(file.key));
  }
  return keys;
}

Result<std::vector<ChainFault>> CheckChain(storage::ObjectStore& store, const ChainHead& head,
                                           const std::function<Status(int64_t)>& progress) {
  std::vector<ChainFault> faults;
  ChainHead reached;
  bool is_lost = false;
  const std::vector<std::string> keys = FIRN_TRY(AuditFiles(store, head.seq));
  for (const auto some : std::views::chunk(keys, kFilesAtOnce)) {
    std::vector<Result<std::string>> files(some.size());
    FIRN_TRY(ParallelFor(files.size(), std::ssize(files) / 2 + 1, [&](size_t i) {
      files[i] = store.Get(some.begin()[static_cast<ptrdiff_t>(i)], kMaxAuditFileBytes);
      return Is(files[i], ErrorKind::kUnavailable) ? Failure(files[i].error()) : Status();
    }));
    for (const auto& [key, lines] : std::views::zip(some, files)) {
      if (!is_lost && key > reached.NextKey())
        faults.push_back({reached.NextKey(), "it is missing"});
      if (is_lost || key > reached.NextKey()) reached = HeadBefore(lines.value_or(""));
      const Status whole = lines.and_then([&](const auto& text) { return reached.Follow(text); });
      is_lost = !whole;
      if (is_lost) faults.push_back({key, whole.error().message});
      if (lines) FIRN_TRY(progress(std::ssize(*lines)));
    }
  }
  if (is_lost) return faults;
  if (reached.seq < head.seq) {
    faults.push_back({reached.NextKey(),
                      fmt::format("records {} to {} are missing", reached.seq + 1, head.seq)});
  } else if (reached.hash != head.hash) {
    faults.push_back({keys.back(),
                      "it does not end in the hash that the catalog has, so the chain "
                      "has been written anew"});
  }
  return faults;
}

}  // namespace firn::access
