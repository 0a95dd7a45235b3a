// A read-only view of one row of logits or probabilities, in any of the four element types.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

namespace nucert {

struct BFloat16 {
  std::uint16_t bits;
};

struct Float16 {
  std::uint16_t bits;
};

template <class T>
concept RowElement = std::same_as<T, double> || std::same_as<T, float> ||
    std::same_as<T, BFloat16> || std::same_as<T, Float16>;

class RowView {
 public:
  enum class Type { kFloat64, kFloat32, kBFloat16, kFloat16 };

  RowView() = default;
  RowView(const void* data, std::size_t size, Type type) : data_(data), size_(size), type_(type) {}

  template <RowElement T>
  RowView(const T* data, std::size_t size) : RowView(data, size, type_of<T>()) {}

  // Views a vector, array or span, which must outlive the view.
  template <class Range>
  requires RowElement<std::remove_cvref_t<decltype(*std::data(std::declval<const Range&>()))>>
  RowView(const Range& range) : RowView(std::data(range), std::size(range)) {}

  const void* data() const { return data_; }
  std::size_t size() const { return size_; }
  Type type() const { return type_; }
  std::size_t element_bytes() const {
    return type_ == Type::kFloat64 ? 8 : type_ == Type::kFloat32 ? 4 : 2;
  }

 private:
  template <RowElement T>
  static constexpr Type type_of() {
    return std::same_as<T, double>     ? Type::kFloat64
           : std::same_as<T, float>    ? Type::kFloat32
           : std::same_as<T, BFloat16> ? Type::kBFloat16
                                       : Type::kFloat16;
  }

  const void* data_ = nullptr;
  std::size_t size_ = 0;
  Type type_ = Type::kFloat64;
};

}  // namespace nucert
