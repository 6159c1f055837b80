#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace tilewise {

/// A vector of trivially copyable values that allocates only when it has more than `Inline`.
/// Planning makes several short lists for each step, and would otherwise spend its time in malloc.
template <typename T, size_t Inline>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `{}` would then zero the storage
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  explicit SmallVector(size_t count, const T& value = {}) { resize(count, value); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    clear();
    append(other.begin(), other.end());
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return is_inline() ? reinterpret_cast<T*>(storage_.bytes) : storage_.heap; }
  const T* data() const { return const_cast<SmallVector*>(this)->data(); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  auto rbegin() { return std::reverse_iterator(end()); }
  auto rend() { return std::reverse_iterator(begin()); }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }
  T& front() { return *begin(); }
  const T& front() const { return *begin(); }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }
  const T& at(size_t index) const {
    if (index >= size_) throw std::out_of_range("SmallVector::at");
    return data()[index];
  }

  void push_back(const T& value) {
    if (size_ == capacity_) return grow_and_push(value);
    std::construct_at(data() + size_++, value);
  }
  void pop_back() { --size_; }
  void clear() { size_ = 0; }

  void resize(size_t count, T value = {}) {
    reserve(count);
    while (size_ < count) push_back(value);
    size_ = static_cast<uint32_t>(count);
  }

  /// The new values must come from elsewhere.
  template <std::forward_iterator Iterator>
  void insert(const T* position, Iterator first, Iterator last) {
    const ptrdiff_t index = position - begin();
    const ptrdiff_t old_size = size_;
    append(first, last);
    if (index != old_size) std::rotate(begin() + index, begin() + old_size, end());
  }
  void insert(const T* position, T value) { insert(position, &value, &value + 1); }

  void erase(T* first, T* last) {
    size_ = static_cast<uint32_t>(std::copy(last, end(), first) - begin());
  }
  void erase(T* position) { erase(position, position + 1); }

  void reserve(size_t count) {
    if (count > capacity_) grow(std::max(count, 2 * size_t{capacity_}));
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  static_assert(std::is_trivially_copyable_v<T>);

  bool is_inline() const { return capacity_ == Inline; }

  template <typename Iterator>
  void append(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  [[gnu::noinline]] void grow(size_t capacity) {
    if (capacity > UINT32_MAX) throw std::bad_alloc();
    T* heap = std::allocator<T>().allocate(capacity);
    std::uninitialized_copy(begin(), end(), heap);
    release();
    storage_.heap = heap;
    capacity_ = static_cast<uint32_t>(capacity);
  }

  /// By value, since it may be one of the elements.
  [[gnu::noinline]] void grow_and_push(T value) {
    grow(2 * size_t{capacity_});
    std::construct_at(data() + size_++, value);
  }

  void release() {
    if (!is_inline()) std::allocator<T>().deallocate(storage_.heap, capacity_);
  }

  void take(SmallVector& other) {
    // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer
    std::memcpy(&storage_, &other.storage_,
                other.is_inline() ? other.size_ * sizeof(T) : sizeof(T*));
    // NOLINTEND(bugprone-sizeof-expression)
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, Inline);
  }

  uint32_t size_ = 0;
  uint32_t capacity_ = Inline;
  union {
    T* heap;
    alignas(T) std::byte bytes[sizeof(T[Inline])];
  } storage_;
};

}  // namespace tilewise
