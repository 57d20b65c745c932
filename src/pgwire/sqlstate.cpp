#include "pgwire/sqlstate.h"

namespace firn::pgwire {
namespace {

// clang-format off
constexpr std::pair<std::string_view, std::string_view> kStates[] = {
    {kProtocolViolation, "08P01"},   {kResultChanged, "0A000"},     {"NotSupported", "0A000"},
    {"Cardinality", "21000"},        {"InvalidData", "22000"},      {"OutOfRange", "22003"},
    {"DivisionByZero", "22012"},     {"NotUtf8", "22021"},          {"InvalidSetting", "22023"},
    {"InvalidText", "22P02"},        {"InvalidBinary", "22P03"},    {"InvalidCopy", "22P04"},
    {"NotNullViolation", "23502"},   {"UniqueViolation", "23505"},  {"CheckViolation", "23514"},
    {"ActiveTransaction", "25001"},  {"ReadOnly", "25006"},         {"NoTransaction", "25P01"},
    {"FailedTransaction", "25P02"},  {"IdleInTransaction", "25P03"}, {"NoSuchStatement", "26000"},
    {"WrongPassword", "28P01"},      {"NamespaceNotEmpty", "2BP01"}, {"NoSuchCursor", "34000"},
    {"NoSuchSavepoint", "3B001"},    {"NoSuchDatabase", "3D000"},   {"NoSuchNamespace", "3F000"},
    {"SerializationFailure", "40001"}, {"InvalidQuery", "42000"},   {"SyntaxError", "42601"},
    {"DuplicateColumn", "42701"},    {"AmbiguousColumn", "42702"},  {"UndefinedColumn", "42703"},
    {"UndefinedObject", "42704"},    {"GroupingError", "42803"},    {"WrongObject", "42809"},
    {"UndefinedFunction", "42883"},  {"NoSuchTable", "42P01"},      {"NoSuchView", "42P01"},
    {"UndefinedParameter", "42P02"}, {"DuplicateCursor", "42P03"},  {"DuplicateStatement", "42P05"},
    {"DuplicateSchema", "42P06"},    {"TooManyConnections", "53300"}, {"SlowDown", "53400"},
    {"FixedSetting", "55P02"},       {"Timeout", "57014"},          {"Stopping", "57P01"},
    {"SessionEnded", "57P01"},
};
// clang-format on

}  // namespace

std::string_view SqlStateOf(const Error& error) {
  for (const auto& [code, state] : kStates) {
    if (code == error.code) return state;
  }
  switch (error.kind) {
      // clang-format off
    case ErrorKind::kInvalid: return "22023";
    case ErrorKind::kNotFound: return "42704";
    case ErrorKind::kAlreadyExists: return "42P07";
    case ErrorKind::kConflict: return "40001";
    case ErrorKind::kUnauthenticated: return "28000";
    case ErrorKind::kForbidden: return "42501";
    case ErrorKind::kTooLarge: return "54000";
    case ErrorKind::kUnsupported: return "0A000";
    case ErrorKind::kUnavailable: return "58000";
    case ErrorKind::kOutcomeUnknown: return "40003";
    case ErrorKind::kCancelled: return "57014";
    default: return "XX000";
      // clang-format on
  }
}

Failure NotUtf8() {
  return Coded("NotUtf8", Invalid("the text is not UTF-8; save it as that, or set the client's "
                                  "encoding to UTF8"));
}

}  // namespace firn::pgwire
