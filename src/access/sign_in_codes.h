// Codes that stand for a key pair, once, in a link to the console.
#pragma once

#include "access/keyring.h"

namespace firn::access {

inline constexpr int64_t kSignInCodeMs = 15 * kMinuteMs;

Result<std::string> IssueSignInCode(db::Database& database, const Clock& clock,
                                    std::string_view access_key);
// kUnauthenticated if it has been used or has expired, or if its key has ended.
Result<Principal> RedeemSignInCode(db::Database& database, const Keyring& keyring,
                                   std::string_view code);

}  // namespace firn::access
