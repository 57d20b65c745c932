#pragma once

#include "base/routine.h"
#include "sql/session.h"

namespace firn::sql {

inline constexpr size_t kMaxKeptSessions = 100;  // For each user.
inline constexpr int64_t kSessionIdleMs = kHourMs;

// The sessions that last from one HTTP request to the next. Safe to share between threads.
class KeptSessions {
 public:
  KeptSessions(const Parts& parts, Sessions& all) : parts_(parts), all_(all) {}
  ~KeptSessions();

  // Returns its id.
  Result<std::string> Open(const access::Principal& owner, const std::string& bucket,
                           std::string peer);
  // Nobody else can take it until the result is dropped.
  Result<std::shared_ptr<Session>> Take(const access::Principal& owner, const std::string& bucket,
                                        const std::string& id);
  // Rolls back what it has not committed.
  Status Close(const access::Principal& owner, const std::string& bucket, const std::string& id);

 private:
  struct Kept {
    std::string owner;
    std::shared_ptr<Session> session;  // Null while it is taken.
    int64_t used_ms = 0;
  };

  int64_t EndIdle();

  const Parts parts_;
  Sessions& all_;
  std::mutex mutex_;
  std::map<std::string, Kept> kept_;
  std::optional<Routine> ender_;
};

}  // namespace firn::sql
