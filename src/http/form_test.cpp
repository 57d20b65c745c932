#include "http/form.h"

#include <gmock/gmock.h>

namespace firn::http {
namespace {

class Pieces final : public BodyReader {
 public:
  Pieces(std::string_view text, size_t size) : text_(text), size_(size) {}
  Result<std::string_view> Next() override {
    const std::string_view piece = text_.substr(0, size_);
    text_.remove_prefix(piece.size());
    return piece;
  }

 private:
  std::string_view text_;
  size_t size_;
};

constexpr std::string_view kForm =
    "--XY\r\nContent-Disposition: form-data; name=options\r\n\r\n{}\r\n"
    "--XY\r\ncontent-disposition: form-data; name=\"file\"; filename=\"a;name=b\"\r\nContent-Type: "
    "text/csv\r\n\r\n1\r\n--X\r\n\r\n--XY--\r\n";

Result<std::string> Read(std::string_view form, size_t piece) {
  Pieces body(form, piece);
  std::string seen;
  const auto take = [&](std::string_view bytes) {
    seen += bytes;
    return Status();
  };
  const auto start = [&](std::string_view name, const std::optional<std::string>& file) {
    return take(fmt::format("<{} {}>", name, file.value_or("-")));
  };
  FIRN_TRY(ReadForm("multipart/form-data; boundary=\"XY\"", body, {start, take}));
  return seen;
}

TEST(ReadForm, GivesTheSamePartsHoweverTheBodyArrives) {
  for (size_t piece = 1; piece <= kForm.size(); ++piece)
    EXPECT_EQ(Read(kForm, piece), "<options ->{}<file a;name=b>1\r\n--X\r\n") << piece;
}

TEST(ReadForm, RefusesEveryBodyThatIsCutShort) {
  for (size_t size = 0; size < kForm.size() - 2; ++size)
    EXPECT_FALSE(Read(kForm.substr(0, size), 7)) << size;
}

}  // namespace
}  // namespace firn::http
