//===- OverlapTest.cpp - mayShareMemory against enumeration ---------------===//

#include "tilecore/Runtime/Overlap.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <ranges>
#include <set>
#include <utility>

using namespace tilecore::runtime;
using Integers = std::vector<int64_t>;

static std::set<int64_t> listBytes(const StridedMemory &array) {
  std::set<int64_t> bytes;
  for (int64_t byte = 0; byte < array.elementBytes; ++byte)
    bytes.insert(static_cast<int64_t>(array.address) + byte);
  for (auto [size, stride] : std::views::zip(array.sizes, array.strides))
    for (int64_t first : std::exchange(bytes, {}))
      for (int64_t index = 0; index < size; ++index)
        bytes.insert(first + index * stride * array.elementBytes);
  return bytes;
}

TEST(Overlap, IsExactForRandomStrides) {
  std::mt19937 random(0);
  auto sample = [&](int64_t min, int64_t max) {
    return std::uniform_int_distribution<int64_t>(min, max)(random);
  };
  int overlapCount = 0;
  constexpr int kTrialCount = 5000;
  for (int trial = 0; trial < kTrialCount; ++trial) {
    std::array<Integers, 2> sizes, strides;
    std::array<StridedMemory, 2> arrays;
    for (size_t i : {0, 1}) {
      for (int64_t rank = sample(1, 4); rank > 0; --rank) {
        sizes[i].push_back(sample(trial % 50 != 0, 4));
        strides[i].push_back(sample(-20, 40));
      }
      arrays[i] = {static_cast<uint64_t>(sample(4096, 4160)), 1 << sample(0, 2),
                   sizes[i], strides[i]};
    }
    std::set<int64_t> first = listBytes(arrays[0]);
    bool expected =
        std::ranges::any_of(listBytes(arrays[1]),
                            [&](int64_t byte) { return first.contains(byte); });
    ASSERT_EQ(mayShareMemory(arrays[0], arrays[1]), expected) << trial;
    overlapCount += expected;
  }
  EXPECT_GT(overlapCount, kTrialCount / 10);
  EXPECT_LT(overlapCount, kTrialCount * 9 / 10);
}

TEST(Overlap, SeparatesSlicesOfLargeArrays) {
  // Heads 0 to 31 and 32 to 39 of [tokens, 48 heads, 128].
  Integers qSizes{1 << 24, 32, 128}, kSizes{1 << 24, 8, 128};
  Integers strides{int64_t{48} * 128, 128, 1};
  StridedMemory q{4096, 2, qSizes, strides};
  StridedMemory k{4096 + 32 * 128 * 2, 2, kSizes, strides};
  EXPECT_FALSE(mayShareMemory(q, k));
  EXPECT_FALSE(mayShareMemory(k, q));
  k.address -= 2;
  EXPECT_TRUE(mayShareMemory(q, k));
}
