#include "base/test_support.h"
#include "base/text.h"
#include "engine/postgres_types.h"
#include "pgwire/copy_reader.h"
#include "pgwire/scram.h"
#include "pgwire/values.h"

namespace firn::pgwire {
namespace {

// The exchange in section 3 of RFC 7677.
TEST(Scram, TakesTheProofOfTheRightPasswordAlone) {
  Scram scram("%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0", *FromBase64("W22ZaJ0SNY7soEsUEjb6gQ=="));
  ASSERT_TRUE(scram.Start("n,,n=user,r=rOprNGfwEbeRWgbNEkqO"));
  ASSERT_TRUE(
      scram.TakeProof("c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,"
                      "p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
  EXPECT_EQ(scram.Verify("pencil"), "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
  EXPECT_EQ(scram.Verify("pen"), std::nullopt);
}

// The rows as JSON, or the error.
std::string CopiedRows(std::string_view options, std::string_view data, size_t piece) {
  const CopyStatement copy = *ParseCopy(fmt::format("t FROM STDIN {}", options));
  JsonArray rows;
  CopyReader reader(copy, [&](CopyReader::Row row) {
    rows.emplace_back(
        ToJsonArray(row, [](const auto& cell) { return cell ? Json(*cell) : Json(); }));
    return Status();
  });
  for (size_t at = 0; at < data.size(); at += piece)
    EXPECT_TRUE(reader.Add(data.substr(at, piece)));
  const Status ended = reader.Finish();
  return ended ? Serialize(rows) : ended.error().message;
}

TEST(CopyReader, GivesTheSameRowsHoweverTheDataIsCut) {
  for (size_t piece = 1; piece < 40; ++piece) {
    EXPECT_EQ(CopiedRows("", "a\\tb\t\\N\t\\\\N\r\n\\101\\x42\t\t\\\nc\n\\.\nignored", piece),
              R"([["a\tb",null,"\\N"],["AB","","\nc"]])");
    EXPECT_EQ(
        CopiedRows("WITH CSV HEADER", "\xef\xbb\xbfx,y\n\"a\"\"\n,\",\r\n\"\",z\n\\.\n1,2", piece),
        R"([["a\"\n,",null],["","z"],["\\."],["1","2"]])");
    EXPECT_EQ(CopiedRows("(FORMAT csv, DELIMITER ';', NULL 'NA', ESCAPE '\\')",
                         "NA;\"NA\";\"\\\"\"\n\\.\n", piece),
              R"([[null,"NA","\""]])");
    EXPECT_EQ(CopiedRows("CSV", "a\rb\r", piece), R"([["a"],["b"]])");
    EXPECT_EQ(CopiedRows("CSV", "1\n\"open\n", piece),
              "COPY, row 2: it is cut short, or a quote is left open");
  }
}

TEST(ReadValue, KeepsEveryDigitOfABinaryNumeric) {
  const auto text = [](std::string_view hex) {
    return Serialize(ReadValue(engine::kNumericOid, true, *FromHex(hex)).value_or(nullptr));
  };
  EXPECT_EQ(text("0000000000000000"), R"("0")");
  EXPECT_EQ(text("000300014000000200010929"
                 "1a2c"),
            R"("-12345.67")");
  EXPECT_EQ(text("0001fffe000000060064"), R"("0.000001")");
  EXPECT_EQ(text("00010002000000000005"), R"("500000000")");
  EXPECT_EQ(text("00020000000000000005"), "null");
}

}  // namespace
}  // namespace firn::pgwire
