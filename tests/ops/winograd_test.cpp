#include <fmt/format.h>

#include <cmath>

#include "harness/differential.h"
#include "harness/expect.h"
#include "winograd/matrices.h"

namespace tilewise::test {
namespace {

std::vector<winograd::Scheme> all_schemes() {
  std::vector<winograd::Scheme> schemes;
  for (int tile = 1; tile < winograd::max_points; ++tile) {
    for (int kernel = 1; kernel < winograd::max_points; ++kernel) {
      if (winograd::is_supported(tile, kernel)) schemes.push_back({tile, kernel});
    }
  }
  return schemes;
}

TEST(WinogradMatrices, F2x3IsTheClassicOne) {
  constexpr double input[4][4] = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
  constexpr double filter[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  constexpr winograd::Matrices derived = winograd::matrices({2, 3});
  for (int row = 0; row < 4; ++row) {
    EXPECT_THAT(input[row], testing::ElementsAreArray(derived.input[row], 4));
    EXPECT_THAT(filter[row], testing::ElementsAreArray(derived.filter[row], 3));
  }
}

TEST(WinogradMatrices, EverySchemeIsACorrelation) {
  for (const winograd::Scheme scheme : all_schemes()) {
    const winograd::Matrices m = winograd::matrices(scheme);
    for (int out = 0; out < scheme.tile; ++out) {
      for (int tap = 0; tap < scheme.kernel; ++tap) {
        for (int in = 0; in < scheme.points(); ++in) {
          double sum = 0;
          for (int p = 0; p < scheme.points(); ++p)
            sum += m.output[out][p] * m.filter[p][tap] * m.input[p][in];
          EXPECT_NEAR(sum, in == out + tap ? 1 : 0, 1e-12) << scheme.tile << "," << scheme.kernel;
        }
      }
    }
  }
}

std::string algorithm_name(Size2d tile, Size2d kernel) {
  return fmt::format("winograd_f{}x{}_{}x{}", tile.height, tile.width, kernel.height, kernel.width);
}

TEST(WinogradStages, AgreeWithTheReferenceAndTogetherConvolve) {
  const std::vector<winograd::Scheme> schemes = all_schemes();
  sweep(78, [&](Random& r, int seed) {
    const winograd::Scheme y = schemes[seed % schemes.size()];
    const winograd::Scheme x = r.one_in(2) ? y : schemes[r.between(0, std::ssize(schemes) - 1)];
    const Size2d tile{y.tile, x.tile};
    const Size2d kernel{y.kernel, x.kernel};
    const Pads2d pads{r.between(0, 3), r.between(0, 3), r.between(0, 3), r.between(0, 3)};
    const int64_t inputs = r.one_in(6) ? 67 : r.between(1, 18);
    const int64_t outputs = r.one_in(6) ? 67 : r.between(1, 18);
    const Tensor image =
        r.floats({r.between(1, 2), inputs, y.kernel + r.between(0, 3), x.kernel + r.between(0, 3)});
    const Tensor weights = r.floats({outputs, inputs, y.kernel, x.kernel});
    const Tensor bias = r.floats({outputs});
    const Tensor expected = compute(Conv2d{.pads = pads}, {image, weights, bias}, "cpu:reference");

    const WinogradInputTransform first{tile, kernel, pads};
    const WinogradFilterTransform second{tile};
    const WinogradOutputTransform last{tile, kernel, {expected.shape()[2], expected.shape()[3]}};
    const Tensor products =
        compute(MatMul{}, {compute(first, {image}), compute(second, {weights})});
    EXPECT_TRUE(agrees(compute(last, {products, bias}), expected, 5e-5));
    for (Case stage : {Case{first, {image}, 1e-6}, Case{second, {weights}, 1e-6},
                       Case{last, {r.floats(products.shape()), bias}, 1e-6}}) {
      // On OpenCL each pair of schemes is a program. The first seeds have every scheme.
      const bool is_square = y.tile == x.tile && y.kernel == x.kernel;
      const bool is_wanted = is_square || seed < std::ssize(schemes);
      stage.opencl_variants = is_wanted && tests_on_opencl(algorithm_name(tile, kernel)) ? 1 : 0;
      EXPECT_THAT(check(r, stage), ran("transform", stage.opencl_variants > 0));
    }
  });
}

TEST(WinogradStages, RefuseATileThatDoesNotExist) {
  const Validation checked =
      validate(WinogradInputTransform{.tile = {3, 3}}, {{.shape = {1, 1, 8, 8}}});
  EXPECT_THAT(checked.error, testing::HasSubstr("there is no 3x3 tile for a 3x3 kernel"));
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  const std::vector<float> got = actual.to_vector<float>();
  const std::vector<float> wanted = expected.to_vector<float>();
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    error += std::pow(got[i] - wanted[i], 2);
    norm += std::pow(wanted[i], 2);
  }
  return std::sqrt(error / norm);
}

/// The bounds are those of docs/winograd.md, whose measured errors this test prints.
TEST(WinogradAccuracy, EachTileStaysWithinItsBound) {
  struct Bound {
    int tile;
    int kernel;
    double square;
    double line;
  };
  constexpr Bound bounds[] = {{2, 3, 1e-6, 1e-6}, {4, 3, 3e-6, 2e-6}, {6, 3, 1e-5, 3e-6},
                              {2, 5, 3e-6, 2e-6}, {4, 5, 1e-5, 3e-6}, {2, 7, 1e-5, 3e-6},
                              {3, 2, 1e-6, 1e-6}, {5, 2, 3e-6, 2e-6}, {7, 2, 1e-5, 3e-6},
                              {3, 4, 3e-6, 2e-6}, {5, 4, 1e-5, 3e-6}, {3, 6, 1e-5, 3e-6}};
  Random random(0);
  for (const auto& [tile, kernel, square, line] : bounds) {
    for (const bool is_square : {true, false}) {
      const int height = is_square ? kernel : 1;
      const int64_t side = tile * (6 / tile + 1);
      const Tensor x = random.floats({1, 256, side + height - 1, side + kernel - 1});
      const Tensor w = random.floats({8, 256, height, kernel});
      const std::string name = algorithm_name({is_square ? tile : 1, tile}, {height, kernel});
      const Tensor expected = compute(Conv2d{}, {x, w}, "cpu:reference");
      for (const std::string& device : all_devices()) {
        if (device == "cpu:reference" || (device == "opencl" && !tests_on_opencl(name))) continue;
        const Kernel conv =
            Device::open(device).configure(Conv2d{}, {x.info(), w}, {.algorithm = name});
        const double error = relative_error(conv.run({x})[0], expected);
        fmt::print("{} on {}: {:.1e}\n", name, device, error);
        EXPECT_LT(error, is_square ? square : line) << name << " on " << device;
      }
    }
  }
}

TEST(WinogradAccuracy, DoesNotFallWithTheNumberOfChannels) {
  Random random(0);
  const Tensor x = random.floats({1, 2048, 8, 8});
  const Tensor w = random.floats({16, 2048, 3, 3});
  const Tensor expected = compute(Conv2d{}, {x, w}, "cpu:reference");
  for (const std::string& device : all_devices()) {
    if (device == "cpu:reference") continue;
    const Kernel conv =
        Device::open(device).configure(Conv2d{}, {x.info(), w}, {.algorithm = "winograd_f6x6_3x3"});
    EXPECT_LT(relative_error(conv.run({x})[0], expected), 1e-5) << device;
  }
}

}  // namespace
}  // namespace tilewise::test
