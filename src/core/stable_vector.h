#pragma once

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "core/prefetch.h"

namespace tilewise {

/// A vector whose elements never move, so references outlive additions. Unlike std::deque, it
/// allocates once for many large elements, and keeps its memory when it is cleared.
template <typename T>
class StableVector {
 public:
  StableVector() = default;
  StableVector(const StableVector& other) {
    for (size_t index = 0; index < other.size_; ++index) emplace_back(other[index]);
  }
  StableVector(StableVector&& other) noexcept
      : chunks_(std::move(other.chunks_)), size_(std::exchange(other.size_, 0)) {}
  StableVector& operator=(StableVector other) noexcept {
    chunks_.swap(other.chunks_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~StableVector() { clear(); }

  size_t size() const { return size_; }
  T& operator[](size_t index) { return (*chunks_[index / chunk_size])[index % chunk_size].value; }
  const T& operator[](size_t index) const { return const_cast<StableVector&>(*this)[index]; }

  template <typename... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    if (size_ == chunks_.size() * chunk_size) chunks_.emplace_back(new Chunk);
    T* added = new (&(*this)[size_]) T{std::forward<Arguments>(arguments)...};
    ++size_;
    if (size_ + lookahead < chunks_.size() * chunk_size) prefetch((*this)[size_ + lookahead]);
    return *added;
  }

  void clear() {
    while (size_ > 0) {
      std::destroy_at(&(*this)[--size_]);
      if (size_ >= lookahead) prefetch((*this)[size_ - lookahead]);
    }
  }

 private:
  static constexpr size_t chunk_size = 16;
  static constexpr size_t lookahead = 8;

  union Uninitialized {
    Uninitialized() {}   // NOLINT(modernize-use-equals-default): it would be deleted
    ~Uninitialized() {}  // NOLINT(modernize-use-equals-default): likewise
    T value;
  };
  using Chunk = std::array<Uninitialized, chunk_size>;

  std::vector<std::unique_ptr<Chunk>> chunks_;
  size_t size_ = 0;
};

}  // namespace tilewise
