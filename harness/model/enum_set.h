// Small sets of enumerators, and the names that enumerators have in the protocol and reports.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace nucert {

// Each named enum specialises this, with its names in the order of its enumerators.
template <class Enum>
std::span<const std::string_view> names_of();

template <class Enum>
std::string_view name_of(Enum value) {
  return names_of<Enum>()[static_cast<std::size_t>(value)];
}

template <class Enum>
std::optional<Enum> named(std::string_view name) {
  const std::span<const std::string_view> names = names_of<Enum>();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

template <class Enum>
class EnumSet {
 public:
  constexpr EnumSet() = default;
  constexpr EnumSet(std::initializer_list<Enum> members) {
    for (const Enum member : members) add(member);
  }
  static constexpr EnumSet from_bits(std::uint64_t bits) {
    EnumSet set;
    set.bits_ = bits;
    return set;
  }
  static EnumSet all() { return from_bits((std::uint64_t{1} << names_of<Enum>().size()) - 1); }

  constexpr bool has(Enum member) const { return (bits_ & bit(member)) != 0; }
  constexpr bool has_any(EnumSet other) const { return (bits_ & other.bits_) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr std::uint64_t bits() const { return bits_; }
  constexpr void add(Enum member) { bits_ |= bit(member); }
  constexpr void add_if(Enum member, bool condition) { bits_ |= condition ? bit(member) : 0; }
  constexpr EnumSet operator|(EnumSet other) const { return from_bits(bits_ | other.bits_); }
  constexpr EnumSet operator&(EnumSet other) const { return from_bits(bits_ & other.bits_); }
  constexpr EnumSet operator-(EnumSet other) const { return from_bits(bits_ & ~other.bits_); }
  constexpr EnumSet& operator|=(EnumSet other) { return *this = *this | other; }
  bool operator==(const EnumSet&) const = default;

  std::vector<Enum> members() const {
    std::vector<Enum> list;
    for (std::uint64_t rest = bits_; rest != 0; rest &= rest - 1) {
      list.push_back(static_cast<Enum>(std::countr_zero(rest)));
    }
    return list;
  }

 private:
  static constexpr std::uint64_t bit(Enum member) {
    return std::uint64_t{1} << static_cast<int>(member);
  }
  std::uint64_t bits_ = 0;
};

}  // namespace nucert
