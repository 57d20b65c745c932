#include "base/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

#include <arrow/util/utf8.h>
#include <boost/algorithm/hex.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/grammar/hexdig_chars.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <fmt/ranges.h>
#include <openssl/evp.h>

namespace firn {
namespace {

char LowerChar(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
char UpperChar(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c; }

}  // namespace

std::string Lower(std::string_view text) {
  std::string out(text);
  std::ranges::transform(out, out.begin(), LowerChar);
  return out;
}

std::string Upper(std::string_view text) {
  std::string out(text);
  std::ranges::transform(out, out.begin(), UpperChar);
  return out;
}

bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, LowerChar, LowerChar);
}

std::string_view Trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    pieces.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string WithoutLastSlash(std::string_view url) {
  return std::string(url.substr(0, url.find_last_not_of('/') + 1));
}

std::string_view LastSegment(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string Enclosed(std::string_view text, char quote) {
  std::string out(1, quote);
  for (const char c : text) out.append(c == quote ? 2 : 1, c);
  return out + quote;
}

std::string ShellWord(std::string_view text) {
  if (PercentEncode(text, ":/=,@+") == text) return std::string(text);
  return fmt::format("'{}'", fmt::join(Split(text, '\''), R"('\'')"));
}

std::optional<int64_t> ParseInt(std::string_view text, int base) {
  int64_t value = 0;
  // So few digits cannot overflow, for which from_chars checks at each one.
  if (base == 10 && !text.empty() && text.size() <= 18 && text[0] != '-') {
    for (const char c : text) {
      if (c < '0' || c > '9') return std::nullopt;
      value = value * 10 + (c - '0');
    }
    return value;
  }
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::optional<double> ParseDouble(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::string Hex(std::string_view bytes) {
  std::string text(bytes.size() * 2, '\0');
  boost::algorithm::hex_lower(bytes, text.begin());
  return text;
}

std::optional<std::string> FromHex(std::string_view text) {
  using boost::urls::grammar::hexdig_value;
  if (text.size() % 2 != 0) return std::nullopt;
  std::string bytes(text.size() / 2, '\0');
  // Boost's unhex takes twice as long, and a load calls this for each uuid.
  for (size_t i = 0; i < bytes.size(); ++i) {
    const int byte = hexdig_value(text[2 * i]) * 16 | hexdig_value(text[2 * i + 1]);
    if (byte < 0) return std::nullopt;
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

std::string Base64(std::string_view bytes) {
  const std::vector<unsigned char> in(bytes.begin(), bytes.end());
  std::vector<unsigned char> out((in.size() + 2) / 3 * 4 + 1);
  const int size = EVP_EncodeBlock(out.data(), in.data(), static_cast<int>(in.size()));
  return {out.begin(), out.begin() + size};
}

std::optional<std::string> FromBase64(std::string_view text) {
  const size_t padding = text.size() - (text.find_last_not_of('=') + 1);
  const std::vector<unsigned char> in(text.begin(), text.end());
  std::vector<unsigned char> out(in.size());
  const int size = EVP_DecodeBlock(out.data(), in.data(), static_cast<int>(in.size()));
  if (size < 0 || padding > 2 || std::cmp_less(size, padding)) return std::nullopt;
  // OpenSSL counts the padding as output, and forgives text that is not canonical.
  std::string bytes(out.begin(), out.begin() + static_cast<int>(in.size() / 4 * 3 - padding));
  if (Base64(bytes) != text) return std::nullopt;
  return bytes;
}

std::string Base64Url(std::string_view bytes) {
  std::string text = Base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::optional<std::string> FromBase64Url(std::string_view text) {
  std::string plain(text);
  std::ranges::replace(plain, '-', '+');
  std::ranges::replace(plain, '_', '/');
  plain.append((4 - plain.size() % 4) % 4, '=');
  return FromBase64(plain);
}

std::string PercentEncode(std::string_view text, std::string_view keep) {
  return boost::urls::encode(text, [keep](char c) noexcept {
    return boost::urls::unreserved_chars(c) || keep.contains(c);
  });
}

Result<std::string> PercentDecode(std::string_view text, Plus plus) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) return Invalid("'{}' has a stray '%'; write it as %25", text);
  return encoded->decode({plus == Plus::kSpace});
}

bool IsUtf8(std::string_view text) {
  [[maybe_unused]] static const bool has_tables = (arrow::util::InitializeUTF8(), true);
  return arrow::util::ValidateUTF8(text);
}

int32_t TakeCodePoint(std::string_view& text) {
  int32_t point = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &point);
  text.remove_prefix(std::max<ptrdiff_t>(size, 1));
  return size > 0 ? point : 0xfffd;
}

std::string Utf8Of(int32_t point) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(point, bytes)};
}

std::string RepairUtf8(std::string_view text) {
  if (IsUtf8(text)) return std::string(text);
  std::string out;
  while (!text.empty()) out += Utf8Of(TakeCodePoint(text));
  return out;
}

std::string_view Utf8Prefix(std::string_view text, size_t count) {
  for (size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) != 0x80 && count-- == 0) return text.substr(0, i);
  }
  return text;
}

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string out;
  while (!text.empty()) {
    const int32_t point = TakeCodePoint(text);
    out += utf8proc_category(point) == UTF8PROC_CATEGORY_CC ? fmt::format("\\x{:02x}", point)
                                                            : Utf8Of(point);
  }
  return out;
}

}  // namespace firn
