// MeanAndDeviation, Extrema and ExtremaLocations. Bands of rows are summed up apart, and then
// joined in order.
#include <cmath>
#include <cstring>

#include "cpu/vision/rows.h"

namespace tilewise::cpu {
namespace {

template <typename T>
class Bands {
 public:
  using Kernel = void (*)(const Band<T>&, TwoNumbers*);

  Bands(const TensorInfo& image, Kernel kernel, WorkspaceLayout& layout)
      : image_(image_view<T>(image, nullptr)),
        kernel_(kernel),
        rows_(std::max<int64_t>(most_band_pixels / image_.shape.width, 1)),
        results_(layout.add<TwoNumbers>(image_.shape.channels, count() + 1)) {}

  int64_t count() const { return ceil_div(image_.shape.height, rows_); }
  Range rows(int64_t band) const {
    return {band * rows_, std::min(image_.shape.height, (band + 1) * rows_)};
  }
  /// One for each channel. There is a spare set after the last band's.
  TwoNumbers* results(const Call& call, int64_t band) const {
    return results_.in(call.workspace, band);
  }

  void summarize(const Call& call, Range rows, TwoNumbers* channels) const {
    const T* origin = call.input<T>(0);
    const int64_t length = image_.shape.row();
    const int64_t runs = image_.stride == length ? 1 : rows.size();
    kernel_({origin + rows.begin * image_.stride, image_.stride, runs, rows.size() / runs * length,
             image_.shape.channels, origin},
            channels);
  }

  void summarize_all(const Machine& machine, const Call& call) const {
    machine.pool.parallel_for(count(), [&](int64_t band, int /*worker*/) {
      summarize(call, rows(band), results(call, band));
    });
  }

 private:
  ImageView<T> image_;
  Kernel kernel_;
  int64_t rows_;
  Scratch<TwoNumbers> results_;
};

template <typename T>
Routine configure_moments(const Machine& machine, const Request& request) {
  const ImageShape shape = image_shape(request.input(0));
  const auto pixels = static_cast<double>(shape.height * shape.width);
  WorkspaceLayout layout;
  const Bands<T> bands(request.input(0), kernels_for<T>(machine).moments, layout);
  const auto run = [=, &machine](const Call& call) {
    bands.summarize_all(machine, call);
    for (int64_t c = 0; c < shape.channels; ++c) {
      double sum = 0;
      double squares = 0;
      for (int64_t band = 0; band < bands.count(); ++band) {
        sum += bands.results(call, band)[c].first;
        squares += bands.results(call, band)[c].second;
      }
      const double origin = std::is_same_v<T, float> ? call.input<T>(0)[c] : 0;
      const double mean = std::isfinite(sum) ? sum / pixels : NAN;
      const double variance = std::max(squares / pixels - mean * mean, 0.0);
      call.output()[c] = static_cast<float>(origin + mean);
      call.output()[shape.channels + c] = static_cast<float>(std::sqrt(variance));
    }
  };
  return {run, layout.bytes()};
}

/// The first that is `wanted` or NaN, or else the last.
template <typename T>
int64_t find_pixel(const T* row, int64_t width, int64_t channels, T wanted) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    const void* found = channels == 1 ? std::memchr(row, wanted, width) : nullptr;
    if (found != nullptr) return static_cast<const T*>(found) - row;
  }
  int64_t x = 0;
  while (x + 1 < width && row[x * channels] != wanted && !std::isnan(row[x * channels])) ++x;
  return x;
}

/// The minimum or the maximum of one channel.
struct Extreme {
  int64_t channel;
  bool is_max;

  double in(const TwoNumbers* summary) const {
    return is_max ? summary[channel].second : summary[channel].first;
  }
  bool beats(double a, double b) const {
    return std::isnan(a) ? !std::isnan(b) : is_max ? a > b : a < b;
  }

  template <typename T>
  int64_t first_band(const Bands<T>& bands, const Call& call) const {
    int64_t best = 0;
    for (int64_t band = 1; band < bands.count(); ++band) {
      if (beats(in(bands.results(call, band)), in(bands.results(call, best)))) best = band;
    }
    return best;
  }
};

template <typename T>
Routine configure_extrema(const Machine& machine, const Request& request) {
  const TensorInfo input = request.input(0);
  const int64_t channels = image_shape(input).channels;
  WorkspaceLayout layout;
  const Bands<T> bands(input, kernels_for<T>(machine).extrema, layout);

  // Finds the first band that has the extreme, then the row, and then the pixel.
  const auto locate = [=](const Call& call, Extreme wanted, float* result) {
    const int64_t best = wanted.first_band(bands, call);
    const double extreme = wanted.in(bands.results(call, best));

    Range rows = bands.rows(best);
    while (rows.size() > 1) {
      const Range upper{rows.begin, rows.begin + rows.size() / 2};
      TwoNumbers* spare = bands.results(call, bands.count());
      bands.summarize(call, upper, spare);
      rows = wanted.beats(extreme, wanted.in(spare)) ? Range{upper.end, rows.end} : upper;
    }
    const T* row = call.input<T>(0) + rows.begin * input.strides[0] + wanted.channel;
    const int64_t x = find_pixel(row, input.shape[1], channels, static_cast<T>(extreme));
    result[0] = row[x * channels];
    result[channels] = static_cast<float>(x);
    result[2 * channels] = static_cast<float>(rows.begin);
  };
  const auto run = [=, &machine](const Call& call) {
    bands.summarize_all(machine, call);
    for (int64_t c = 0; c < channels; ++c) {
      locate(call, {.channel = c, .is_max = false}, call.output() + c);
      locate(call, {.channel = c, .is_max = true}, call.output() + 3 * channels + c);
    }
  };
  return {run, layout.bytes()};
}

template <typename T>
Routine configure_locations(const Machine& machine, const Request& request) {
  const int64_t most = std::get<vision::ExtremaLocations>(request.op).most;
  const TensorInfo input = request.input(0);
  const int64_t channels = image_shape(input).channels;
  WorkspaceLayout layout;
  const Bands<T> bands(input, kernels_for<T>(machine).extrema, layout);
  const auto row_summaries = layout.add<TwoNumbers>(channels, machine.threads());

  // Only the bands that have the extreme are searched, and of those only the rows that have it.
  const auto list = [=](const Call& call, Extreme wanted, TwoNumbers* summary, int64_t* entries) {
    const auto put = [&](int64_t entry, int64_t first, int64_t second) {
      entries[2 * entry * channels] = first;
      entries[(2 * entry + 1) * channels] = second;
    };
    const double extreme = wanted.in(bands.results(call, wanted.first_band(bands, call)));
    int64_t count = 0;
    for (int64_t band = 0; band < bands.count(); ++band) {
      if (wanted.beats(extreme, wanted.in(bands.results(call, band)))) continue;
      for (int64_t y = bands.rows(band).begin; y < bands.rows(band).end; ++y) {
        bands.summarize(call, {y, y + 1}, summary);
        if (wanted.beats(extreme, wanted.in(summary))) continue;
        const T* row = call.input<T>(0) + y * input.strides[0] + wanted.channel;
        for (int64_t x = 0; x < input.shape[1]; ++x) {
          if (wanted.beats(extreme, row[x * channels])) continue;
          if (++count <= most) put(count, x, y);
        }
      }
    }
    put(0, count, std::min(count, most));
    for (int64_t entry = count + 1; entry <= most; ++entry) put(entry, -1, -1);
  };
  const auto run = [=, &machine](const Call& call) {
    bands.summarize_all(machine, call);
    machine.pool.parallel_for(2 * channels, [&](int64_t task, int worker) {
      const Extreme wanted{.channel = task % channels, .is_max = task >= channels};
      const int64_t first = (wanted.is_max ? (1 + most) * 2 * channels : 0) + wanted.channel;
      list(call, wanted, row_summaries.in(call.workspace, worker), call.output<int64_t>() + first);
    });
  };
  return {run, layout.bytes()};
}

}  // namespace

Offers typed_offers(const Machine& machine, const vision::MeanAndDeviation& /*op*/,
                    const Request& request) {
  if (request.input(0).shape[1] > most_band_pixels) return {};
  return sole_offer(
      machine, "image", {whole_rows}, Layout::dense(),
      has_float_pixels(request) ? configure_moments<float> : configure_moments<uint8_t>);
}

Offers typed_offers(const Machine& machine, const vision::Extrema& /*op*/, const Request& request) {
  return sole_offer(
      machine, "image", {whole_rows}, Layout::dense(),
      has_float_pixels(request) ? configure_extrema<float> : configure_extrema<uint8_t>);
}

Offers typed_offers(const Machine& machine, const vision::ExtremaLocations& /*op*/,
                    const Request& request) {
  return sole_offer(
      machine, "image", {whole_rows}, Layout::dense(),
      has_float_pixels(request) ? configure_locations<float> : configure_locations<uint8_t>);
}

}  // namespace tilewise::cpu
