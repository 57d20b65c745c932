#pragma once

#include <unordered_map>

#include "formats/json/json_tree.h"
#include "formats/shape.h"
#include "formats/values/dates.h"
#include "formats/values/numbers.h"
#include "table/batches/arrow_bridge.h"

namespace firn::formats {

// Whether `text`, trimmed, is one of the usual words for a missing number, date or flag.
bool IsNullWord(std::string_view text);
// As databases write a null, also in a column of text.
inline bool IsDumpedNull(std::string_view text) { return text == "NULL" || text == "\\N"; }

// A file that is plain this far is taken to go on so, which its conversion then checks.
inline constexpr int64_t kSampleBytes = 8 * kMiB;
inline Failure WrongGuess() { return Invalid("its rows are not all like the first ones"); }

// What the start of a file shows of a column, and a later value that is plain may yet disprove.
enum class Trait { kNone, kEmpty, kWholeDoubles };
bool HasTrait(const table::Column& column, Trait trait);

// All that the values of one column of a text file say about its type, and about how the file
// spells numbers and dates. Parts of a file are profiled side by side, and then merged in order.
class Profile {
 public:
  // `known` is the column's type if that is settled, or else null. It and `given` must outlive it.
  Profile(std::string name, const iceberg::Type* known, const Spelling& given)
      : name_(std::move(name)), known_(known), given_(&given) {}

  void AddCell(std::string_view text, int64_t line);
  Status AddJson(const JsonNode& value, int64_t line);
  // For the profile of whole rows: gives a column the shape that its source declares, whatever its
  // values are.
  Status DeclareMember(Shape shape);
  Status Merge(Profile later);

  bool IsEmpty() const { return values_ == 0 && null_words_.count == 0; }
  bool IsMostlyText() const { return texts_.count * 2 > values_; }
  // For the profile of whole rows: whether the types are so clear that only a value which
  // ColumnBuilder does not find plain, or one against its column's trait, could change them.
  bool IsPlain(char delimiter) const;
  Trait TraitOf(const Spelling& spelling) const;
  const std::string& name() const { return name_; }
  // Whether the values give a new column this type, and have each field in it.
  bool Gives(const iceberg::Type& type, const Spelling& spelling) const;
  // For the profile of whole rows: those of their columns.
  std::vector<Profile>& members() { return members_; }

  // For the profile of whole rows. `delimiter` is what stands between the file's values.
  Result<Spelling> ChooseSpelling(char delimiter) const;
  Shape ToShape(const Spelling& spelling, const std::function<void(const Message&)>& notice) const;

 private:
  // Values of some kind, and the first of them.
  struct Tally {
    int64_t count = 0;
    int64_t line = 0;
    std::string text;

    void Add(std::string_view value, int64_t at);
    void Merge(Tally later);
  };

  struct Numbers {
    int64_t count = 0;
    int64_t finite = 0;
    // Numbers that could be addresses or phone numbers, as 10.100.100.100 and 555 123 456.
    int64_t grouped = 0;
    int whole_digits = 0;
    int scale = 0;
    bool has_point = false;
    bool has_exponent = false;
    bool has_codes = false;
    bool fits_int = true;
    bool fits_long = true;
    bool fits_float = true;
    bool fits_double = true;

    void Add(const Number& number, bool for_float);
    void Merge(const Numbers& more);
    std::optional<iceberg::Type> Type() const;
    bool AreWhole() const { return scale == 0 && finite == count; }
  };

  struct Evidence;

  Status Declare(Shape shape);
  void AddText(std::string_view text, int64_t line);
  bool AddNumber(std::string_view text, int64_t line);
  bool AddMoment(std::string_view text, int64_t line);
  Result<Profile*> MemberFor(std::string_view key, size_t guess);
  bool HasClearType(const Spelling& spelling, Trait trait) const;
  void Gather(Evidence& evidence) const;
  iceberg::Type TypeOfScalars(const Spelling& spelling, const Numbers& numbers,
                              const std::function<void(const Message&)>& notice) const;

  // What a new column of this type may have been meant to be. Empty if nothing suggests another.
  Message DoubtOf(const iceberg::Type& type, const Numbers& numbers) const;

  std::string name_;
  const iceberg::Type* known_;
  const Spelling* given_;
  std::vector<Shape> declared_;  // One at most.

  int64_t values_ = 0;
  Tally null_words_;
  Tally texts_;
  int64_t flags_ = 0;
  // In JSON, where "12" is text unless other rows have 12.
  int64_t strings_ = 0;
  int64_t literals_ = 0;

  // Numbers that read alike with either decimal mark, and then the ones that need each mark.
  Numbers plain_;
  Numbers with_point_;
  Numbers with_comma_;
  Tally point_only_;
  Tally comma_only_;
  Tally either_mark_;

  // Numbers with a thousands separator, if the decimal mark is a point [0] or a comma [1].
  Tally grouped_[2];

  Tally moments_;
  Tally day_first_only_;
  Tally month_first_only_;
  Tally either_order_;
  Tally short_years_;
  int64_t zoned_ = 0;
  bool has_times_ = false;
  bool has_nanos_ = false;

  int64_t objects_ = 0;
  int64_t arrays_ = 0;
  std::vector<Profile> members_;
  std::unordered_map<std::string, size_t> member_by_key_;
  std::vector<Profile> element_;  // One at most.
  std::string scratch_;
};

}  // namespace firn::formats
