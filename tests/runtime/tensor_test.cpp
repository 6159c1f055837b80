#include "core/loop_nest.h"
#include "core/strides.h"
#include "harness/expect.h"
#include "harness/random.h"

namespace tilewise::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Tensor counting() { return Tensor::from<int32_t>({2, 3}, {0, 1, 2, 3, 4, 5}); }

TEST(Tensor, ViewsShareTheirElementsAndKeepThemAlive) {
  Tensor column;
  {
    const Tensor whole = counting();
    column = whole.transpose({1, 0}).slice(0, 1, 2);
    whole.data<int32_t>()[4] = 40;
  }
  EXPECT_THAT(column.to_vector<int32_t>(), ElementsAre(1, 40));
}

TEST(Tensor, SlicesFollowTheRulesOfPython) {
  const Tensor x = counting().reshape({-1});
  EXPECT_THAT(x.slice(0, -2, 100).to_vector<int32_t>(), ElementsAre(4, 5));
  EXPECT_THAT(x.slice(0, INT64_MAX, INT64_MIN, -2).to_vector<int32_t>(), ElementsAre(5, 3, 1));
  EXPECT_THAT(x.slice(0, 4, 0, INT64_MIN).to_vector<int32_t>(), ElementsAre(4));
  EXPECT_THAT(x.slice(0, 3, 2).to_vector<int32_t>(), IsEmpty());
}

std::vector<int64_t> offsets_in_order(const TensorInfo& info) {
  std::vector<int64_t> offsets;
  for_each_index(info.shape,
                 [&](const Dims& index) { offsets.push_back(offset_of(index, info.strides)); });
  return offsets;
}

TEST(Tensor, AReshapedViewHasTheSameElementsInTheSameOrder) {
  int views = 0;
  sweep(500, [&](Random& r, int /*seed*/) {
    const auto grouped = [&] {
      Dims shape{1};
      for (const int64_t factor : {2, 3, 1, 2, 2}) {
        if (r.one_in(2)) shape.push_back(1);
        shape[shape.size() - 1] *= factor;
      }
      return shape;
    };
    const TensorInfo source = r.strides({.shape = grouped()});
    const std::optional<TensorInfo> view = reshaped(source, grouped());
    EXPECT_TRUE(view || !source.is_dense());
    if (!view) return;
    EXPECT_EQ(offsets_in_order(*view), offsets_in_order(source));
    views += source.is_dense() ? 0 : 1;
  });
  EXPECT_GT(views, 0);
}

TEST(Tensor, ChannelsLastKeepsTheShape) {
  const TensorInfo info = channels_last({.shape = {2, 3, 4, 5}});
  EXPECT_EQ(info.shape, (Dims{2, 3, 4, 5}));
  EXPECT_EQ(info.strides, (Dims{60, 1, 15, 3}));
}

TEST(Tensor, ImpossibleRequestsNameTheirCause) {
  EXPECT_THAT([] { Tensor({.shape = {2, -1}}); }, fails_with("negative size"));
  EXPECT_THAT(
      [] {
        Tensor({.shape = {1 << 30, 1 << 30, 1 << 30}});
      },
      fails_with("too many elements"));
  EXPECT_THAT([] { Tensor({.shape = {1 << 27, 1 << 27}}); }, fails_with("out of memory"));
  EXPECT_THAT([] { Tensor({.shape = {1, 1, 1, 1, 1, 1, 1, 1, 1}}); }, fails_with("at most 8 axes"));
  EXPECT_THAT(
      [] {
        Tensor({.shape = {2}, .strides = {1, 1}});
      },
      fails_with("cannot have the strides"));
  EXPECT_THAT([] { Tensor({.quantization = Quantization{}}); }, fails_with("only 8- and 16-bit"));
  EXPECT_THAT([] { Tensor({DType::u8, {}, {}, Quantization{1, 256}}); }, fails_with("zero point"));
  EXPECT_THAT([] { Tensor::from<float>({2}, {1}); }, fails_with("needs 2 values"));
  EXPECT_THAT([] { counting().data<float>(); }, fails_with("holds int32, not float32"));
  EXPECT_THAT([] { counting().transpose({1, 0}).reshape({6}); }, fails_with("clone it"));
}

}  // namespace
}  // namespace tilewise::test
